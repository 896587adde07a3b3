import {
  create,
  type DescField,
  type DescMessage,
  isMessage,
  type JsonValue,
  type Message,
  type MessageShape,
  mergeFromJson,
  ScalarType,
} from "@bufbuild/protobuf";
import { type Table as TableMessage, TableSchema } from "../generated/lossd/v1/table_pb.js";
import { type Tensor as TensorMessage, TensorSchema } from "../generated/lossd/v1/tensor_pb.js";
import { isList, type Numbers, packed, type Table, toTable, toTensor } from "./arrays.js";
import { invalid } from "./error.js";
import type { Reply } from "./replies.js";

/** The type of the field `Key` of a message, which may be a member of a oneof. */
type Field<M, Key> = Key extends keyof M
  ? NonNullable<M[Key]>
  : Extract<M[keyof M], { case: Key }> extends { value: infer Value }
    ? Value
    : never;

type Given<Value, Json> = [Value] extends [TensorMessage]
  ? Numbers | Json
  : [Value] extends [TableMessage]
    ? Table
    : [Value] extends [Message]
      ? Fields<Value, Json> | Value | Reply<Value>
      : [Value, Json] extends [(infer Item)[], (infer ItemJson)[]]
        ? ArrayLike<Given<Item, ItemJson>>
        : [Value] extends [bigint]
          ? Value | Json | number
          : Value | Json;

/** The fields of a message's JSON form, with native arrays in place of tensors and tables. */
export type Fields<M, Json> = {
  [Key in keyof Json]?: Given<Field<M, Key>, NonNullable<Json[Key]>> | null | undefined;
};

type Bag = Record<string, unknown>;

/**
 * Builds messages from objects, by their descriptors. A key that has no field is refused, and a
 * field that is undefined or null is left unset.
 */
class Reader {
  /** Unless `isNative`, a table is a message like any other, and a tensor keeps its form. */
  constructor(readonly isNative: boolean) {}

  message(schema: DescMessage, given: unknown, path: string): Message {
    if (typeof given !== "object" || given === null || Symbol.iterator in given) {
      throw invalid(path || "request", `must be an object with the fields of ${schema.name}`);
    }
    const { $typeName = schema.typeName, $unknown, ...fields } = given as Bag & Partial<Message>;
    if ($typeName !== schema.typeName)
      throw invalid(path || "request", `is a ${$typeName}; it must be a ${schema.typeName}`);
    const [message, taken] = [create(schema), new Map<object, string>()];
    if ($unknown) message.$unknown = $unknown;
    for (const [field, value, at] of entries(schema, fields, path && `${path}.`)) {
      const other = taken.get(field.oneof ?? field);
      if (other) throw invalid(at, `is set together with ${other}; give one or the other`);
      taken.set(field.oneof ?? field, at);
      this.#set(message, field, value, at);
    }
    return message;
  }

  #set(message: Message & Bag, field: DescField, given: unknown, path: string): void {
    let value = given;
    if (field.fieldKind === "list" && !isList(given)) throw invalid(path, "must be a list");
    if (field.fieldKind === "message") {
      value = this.#nested(field.message, given, path);
    } else if (field.fieldKind === "list" && field.listKind === "message") {
      value = Array.from(given as unknown[], (item, place) =>
        this.#nested(field.message, item, `${path}[${place}]`),
      );
    } else if (!(field.scalar === ScalarType.BYTES && given instanceof Uint8Array)) {
      try {
        mergeFromJson(field.parent, message, {
          [field.name]: json(given, field.scalar === ScalarType.STRING),
        });
        return;
      } catch (error) {
        throw invalid(path, `is not valid: ${(error as Error).message}`, "MALFORMED_MESSAGE");
      }
    }
    if (field.oneof) message[field.oneof.localName] = { case: field.localName, value };
    else message[field.localName] = value;
  }

  #nested(schema: DescMessage, given: unknown, path: string): Message {
    if (schema === TableSchema && this.isNative) return toTable(path, given as Table);
    if (schema !== TensorSchema) return this.message(schema, given, path);
    const { data, dtype } = Object(given) as Bag;
    if (isList(given) || (data && dtype === undefined) || typeof given !== "object")
      return toTensor(path, given as Numbers);
    const tensor = this.message(schema, given, path) as TensorMessage;
    return this.isNative ? packed(path, tensor) : tensor;
  }
}

/** Each field that is set, with its value and its path. A oneof may be `{ case, value }`, as in a message. */
function* entries(
  schema: DescMessage,
  given: Bag,
  prefix: string,
): Generator<[DescField, unknown, string]> {
  for (const [key, value] of Object.entries(given)) {
    const field = schema.fields.find(({ localName, name }) => key === localName || key === name);
    const oneof = schema.oneofs.find(({ localName }) => key === localName);
    // A reply's own message, which comes along when a caller passes the reply on.
    if (key === "reply" && isMessage(value, schema)) continue;
    if (!field && !oneof)
      throw invalid(prefix + key, `is not a field of ${schema.name}`, "UNKNOWN_FIELD");
    if (value === undefined || value === null) continue;
    if (field) {
      yield [field, value, prefix + field.name];
      continue;
    }
    const { case: chosen, value: contents, ...others } = Object(value) as Bag;
    const member = oneof?.fields.find(({ localName }) => localName === chosen);
    if (
      typeof value !== "object" ||
      Object.keys(others).length > 0 ||
      (member ? contents === undefined : (chosen ?? contents) !== undefined)
    ) {
      const cases = oneof?.fields.map(({ localName }) => localName).join(", ");
      throw invalid(
        prefix + key,
        `must be { case, value }, with one of the cases ${cases}`,
        "UNKNOWN_FIELD",
      );
    }
    if (member) yield [member, contents, prefix + member.name];
  }
}

/** A scalar, a list or a map as protobuf's JSON has it, where a string may stand for any number. */
function json(value: unknown, isText: boolean): JsonValue {
  if (isList(value)) return Array.from(value, (item) => json(item, isText));
  if (
    !isText &&
    (typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value)))
  )
    return String(value);
  if (typeof value !== "object" || value === null) return value as JsonValue;
  const pairs = value instanceof Map ? [...value] : Object.entries(value);
  return Object.fromEntries(
    pairs.filter(([, item]) => item !== undefined).map(([key, item]) => [key, json(item, isText)]),
  );
}

/** The message for a request with native arrays. */
export function toMessage(schema: DescMessage, request: unknown): Message {
  return new Reader(true).message(schema, request, "");
}

/** The message for a request that is spelled as the message itself. */
export function checked<Schema extends DescMessage>(
  schema: Schema,
  request: unknown,
): MessageShape<Schema> {
  return new Reader(false).message(schema, request, "") as MessageShape<Schema>;
}
