import { isMessage, type Message } from "@bufbuild/protobuf";
import { type Column, type Table, TableSchema } from "../generated/lossd/v1/table_pb.js";
import {
  type SparseMatrix,
  SparseMatrixSchema,
  type Tensor,
  TensorSchema,
} from "../generated/lossd/v1/tensor_pb.js";
import { slice } from "./arrays.js";
import { invalid } from "./error.js";
import { sparseCount, sparseRun } from "./sparse.js";

/** It leaves room for a request's settings within a mebibyte, the least limit that a server can have. */
export const CHUNK_BYTES = 768 << 10;
/** A string's key and length on the wire. */
const LABEL_OVERHEAD = 3;

/** The tensors, the sparse matrix and the tables of a request, by the names of their fields. */
export type Rows = Record<string, Tensor | SparseMatrix | Table>;
/** A tensor, a sparse matrix, or a column's labels. */
type Part = Tensor | SparseMatrix | string[];

/** A request's settings, and its rows. */
export function separate<M extends Message>(request: M): [M, Rows] {
  const isData = ([, value]: [string, unknown]) =>
    [TensorSchema, SparseMatrixSchema, TableSchema].some((schema) => isMessage(value, schema));
  const entries: [string, unknown][] = Object.entries(request);
  return [
    Object.fromEntries(entries.filter((entry) => !isData(entry))) as M,
    Object.fromEntries(entries.filter(isData)) as Rows,
  ];
}

function parts(rows: Rows): [string, Part][] {
  const contents = (table: string, { name, contents }: Column): [string, Part] => [
    `${table}.${name}`,
    contents.case === "numbers" ? contents.value : (contents.value?.values ?? []),
  ];
  return Object.entries(rows).flatMap(([name, part]) =>
    isMessage(part, TableSchema) ? part.columns.map((own) => contents(name, own)) : [[name, part]],
  );
}

function bytesOf(part: Part | undefined): number {
  if (Array.isArray(part))
    return part.reduce((sum, label) => sum + Buffer.byteLength(label) + LABEL_OVERHEAD, 0);
  if (isMessage(part, SparseMatrixSchema))
    return bytesOf(part.rowStarts) + bytesOf(part.columns) + bytesOf(part.values);
  return part?.data.length ?? 0;
}

export function bytes(rows: Rows): number {
  return parts(rows).reduce((sum, [, part]) => sum + bytesOf(part), 0);
}

function countOf(part: Part): number {
  if (Array.isArray(part)) return part.length;
  return isMessage(part, SparseMatrixSchema) ? sparseCount(part) : part.shape[0];
}

/** How many rows there are, which every part must agree on. */
export function count(rows: Rows): number {
  const lengths = parts(rows).map(([name, part]) => [name, countOf(part)] as const);
  const [[first, expected]] = lengths.sort(([one], [other]) => (one < other ? -1 : 1));
  for (const [name, length] of lengths) {
    if (length !== expected)
      throw invalid(name, `has ${length} rows, but ${first} has ${expected}`, "SHAPE_MISMATCH");
  }
  return expected;
}

function run(rows: Rows, first: number, length: number): Rows {
  const ofTensor = (tensor: Tensor) => slice(tensor, first, length);
  const ofContents = (contents: Column["contents"]): Column["contents"] => {
    if (contents.case === "numbers") return { case: "numbers", value: ofTensor(contents.value) };
    if (contents.case !== "labels") return contents;
    return {
      case: "labels",
      value: { ...contents.value, values: contents.value.values.slice(first, first + length) },
    };
  };
  const ofTable = (table: Table): Table => ({
    ...table,
    columns: table.columns.map((column) => ({ ...column, contents: ofContents(column.contents) })),
  });
  const ofPart = (part: Rows[string]) => {
    if (isMessage(part, SparseMatrixSchema)) return sparseRun(part, first, length);
    return isMessage(part, TableSchema) ? ofTable(part) : ofTensor(part);
  };
  return Object.fromEntries(Object.entries(rows).map(([name, part]) => [name, ofPart(part)]));
}

/** Each run of rows that fits in `limit` bytes, after the number of its first row. */
export function* chunks(rows: Rows, limit = CHUNK_BYTES): Generator<[number, Rows]> {
  const total = count(rows);
  // No row takes less than a byte.
  for (let first = 0, length = limit; first < total; ) {
    length = Math.min(length, total - first);
    let chunk = run(rows, first, length);
    let size = bytes(chunk);
    while (size > limit && length > 1) {
      length = Math.max(1, Math.floor((length * limit) / size));
      chunk = run(rows, first, length);
      size = bytes(chunk);
    }
    yield [first, chunk];
    first += length;
    // The next rows may be shorter than those that shrank a run.
    length = Math.max(length, Math.floor((length * limit) / size));
  }
}

/** A copy of `owner`, with each of its own tensors changed. */
export function mapTensors<Owner extends object>(
  owner: Owner,
  change: (tensor: Tensor, name: string) => Tensor,
): Owner {
  const entries = Object.entries(owner).map(([name, value]) => [
    name,
    isMessage(value, TensorSchema) ? change(value, name) : value,
  ]);
  return Object.fromEntries(entries);
}

/** The first of the replies to runs of rows, with the others' rows added to each of its tensors. */
export function joined<M extends Message>(replies: M[]): M {
  const [first] = replies;
  if (replies.length === 1) return first;
  if (isMessage(first, TensorSchema)) {
    const parts = replies as Message[] as Tensor[];
    const shape = [parts.reduce((sum, part) => sum + part.shape[0], 0), ...first.shape.slice(1)];
    const [data, values] = [
      Buffer.concat(parts.map((part) => part.data)),
      parts.flatMap((part) => part.values),
    ];
    return { ...first, shape, data, values };
  }
  const entries = Object.entries(first).map(([name, value]) => [
    name,
    isMessage(value) ? joined(replies.map((reply) => reply[name as keyof M] as Message)) : value,
  ]);
  return Object.fromEntries(entries);
}
