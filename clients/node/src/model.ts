import { readFile, writeFile } from "node:fs/promises";
import { fromJsonString, toJsonString } from "@bufbuild/protobuf";
import { type Model, ModelSchema } from "../generated/lossd/v1/model_pb.js";
import { invalid } from "./error.js";

/** Writes a model as JSON, which lossd's other clients and its command line read too. */
export async function saveModel(path: string | URL, model: Model): Promise<void> {
  await writeFile(path, `${toJsonString(ModelSchema, model, { prettySpaces: 2 })}\n`);
}

/** Reads one model that any of lossd's clients saved. */
export async function loadModel(path: string | URL): Promise<Model> {
  const bytes = await readFile(path);
  try {
    return fromJsonString(ModelSchema, new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch (error) {
    throw invalid("path", `is not one saved model: ${(error as Error).message}`);
  }
}
