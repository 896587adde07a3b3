import {
  type DescMessage,
  fromJson,
  isFieldSet,
  type JsonObject,
  type Message,
  type MessageShape,
} from "@bufbuild/protobuf";
import type { GenMessage } from "@bufbuild/protobuf/codegenv2";
import type { Table as TableMessage } from "../generated/lossd/v1/table_pb.js";
import { TableSchema } from "../generated/lossd/v1/table_pb.js";
import { TensorSchema } from "../generated/lossd/v1/tensor_pb.js";
import { type Numbers, type Table, toTable, toTensor } from "./arrays.js";
import { invalid } from "./error.js";

/** A request's JSON, with native arrays for the tensors `Keys`. */
export type WithArrays<Json, Keys extends keyof Json> = Omit<Json, Keys> & {
  [Key in Keys]?: Numbers;
};

/** The message for a request. A key that it has no field for is refused, never ignored. */
export function toMessage<Schema extends DescMessage>(
  schema: Schema,
  request: object,
): MessageShape<Schema> {
  const [settings, data]: Record<string, unknown>[] = [{}, {}];
  for (const [key, value] of Object.entries(request)) {
    const field = schema.fields.find((field) => field.localName === key);
    if (!field) throw invalid(key, `is not a field of ${schema.name}`, "UNKNOWN_FIELD");
    if (value === undefined || value === null) continue;
    if (field.message === TensorSchema) data[key] = toTensor(field.name, value as Numbers);
    else if (field.message === TableSchema) data[key] = toTable(value as Table);
    else if (field.message && value.$typeName === field.message.typeName && !field.oneof)
      data[key] = value;
    else settings[key] = value;
  }
  try {
    return Object.assign(fromJson(schema, settings as JsonObject), data);
  } catch (error) {
    throw invalid("request", `is not valid: ${(error as Error).message}`, "MALFORMED_MESSAGE");
  }
}

/** `item` with the fields and columns of `common` wherever it lacks them, as the server does for a batch. */
export function withCommon<M extends Message & { table?: TableMessage }>(
  schema: GenMessage<M>,
  item: M,
  common: M,
): M {
  const keys = schema.fields
    .filter((field) => isFieldSet(item, field))
    .map((field) => (field.oneof ?? field).localName);
  const merged: M = {
    ...common,
    ...Object.fromEntries(keys.map((key) => [key, item[key as keyof M]])),
  };
  if (item.table && common.table) {
    const names = new Set(item.table.columns.map((column) => column.name));
    const shared = common.table.columns.filter((column) => !names.has(column.name));
    merged.table = { ...item.table, columns: [...item.table.columns, ...shared] };
  }
  return merged;
}
