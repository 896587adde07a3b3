import { create } from "@bufbuild/protobuf";
import { type Table as TableMessage, TableSchema } from "../generated/lossd/v1/table_pb.js";
import {
  Dtype,
  type Tensor as TensorMessage,
  TensorSchema,
} from "../generated/lossd/v1/tensor_pb.js";
import { MILLISECONDS_A_DAY } from "./days.js";
import { invalid, invalidAt, LossdError, refuseOthers } from "./error.js";

/** The typed arrays that travel as they are. */
const DTYPES = [
  [Dtype.FLOAT64, Float64Array],
  [Dtype.FLOAT32, Float32Array],
  [Dtype.INT64, BigInt64Array],
  [Dtype.INT32, Int32Array],
  [Dtype.UINT8, Uint8Array],
] as const;
type Elements = Float64Array | Float32Array | BigInt64Array | Int32Array | Uint8Array;

/** Dates become days since 1970, as in lossd's other clients. NaN, null and undefined are missing. */
type Cell = number | bigint | boolean | Date | null | undefined;
type Vector = ArrayLike<Cell>;

/** A row-major array of any shape. */
export interface Tensor<Data = Float64Array | Float32Array> {
  shape: number[];
  data: Data;
}

/** Bigints travel as int64, and a `Float32Array` as float32. A list of lists is a list of rows. */
export type Numbers = Vector | readonly Vector[] | { shape: readonly number[]; data: Vector };
/** Numbers, or the labels of a factor. */
export type Column = Vector | readonly (string | null | undefined)[];
export type Table = Record<string, Column | undefined>;

export function isList(value: unknown): value is ArrayLike<unknown> {
  return Array.isArray(value) || (ArrayBuffer.isView(value) && "length" in value);
}

export function size(shape: readonly number[]): number {
  return shape.reduce((product, axis) => product * axis, 1);
}

export function unravel(place: number, shape: readonly number[]): number[] {
  return shape.map((length, axis) => Math.floor(place / size(shape.slice(axis + 1))) % length);
}

function elements(field: string, cells: ArrayLike<unknown>, shape: readonly number[]): Elements {
  if (DTYPES.some(([, kind]) => cells instanceof kind)) return cells as Elements;
  const refuse = (place: number, problem: string) =>
    invalidAt(field, unravel(place, shape), problem);
  const list = cells as unknown[];
  const isWhole = (cell: unknown) => typeof cell === "bigint" || Number.isSafeInteger(cell);
  if (list.some((cell) => typeof cell === "bigint") && Array.from(list).every(isWhole)) {
    return BigInt64Array.from(list as bigint[], (cell, place) => {
      if (BigInt.asIntN(64, BigInt(cell)) === BigInt(cell)) return BigInt(cell);
      throw refuse(place, `is ${cell}, which an int64 cannot hold`);
    });
  }
  const values = new Float64Array(cells.length);
  for (let place = 0; place < values.length; place++) {
    const cell = cells[place] ?? Number.NaN;
    if (typeof cell === "number" || typeof cell === "boolean") values[place] = Number(cell);
    else if (cell instanceof Date) values[place] = cell.getTime() / MILLISECONDS_A_DAY;
    else if (typeof cell !== "bigint")
      throw refuse(place, `has the type ${typeof cell}; it must be a number`);
    else if (Number.isSafeInteger(Number(cell))) values[place] = Number(cell);
    else
      throw refuse(
        place,
        `is ${cell}, which a float64 may round; to send int64, make every entry a bigint`,
      );
  }
  return values;
}

function flattened(field: string, numbers: Numbers): [number[], Elements] {
  if (!isList(numbers)) {
    if (!isList(numbers?.shape) || !isList(numbers.data))
      throw invalid(field, "must be an array, or {shape, data}");
    const { shape: axes, data, ...others } = numbers;
    refuseOthers(others, "{shape, data}", `${field}.`);
    const shape = Array.from(axes, Number);
    if (
      shape.length === 0 ||
      size(shape) !== data.length ||
      !shape.every((axis) => axis >>> 0 === axis)
    ) {
      throw invalid(field, `has ${data.length} elements, but the shape [${shape}]`);
    }
    return [shape, elements(field, data, shape)];
  }
  if (!isList(numbers[0])) return [[numbers.length], elements(field, numbers, [numbers.length])];
  const [first, shape] = [numbers[0], [numbers.length, numbers[0].length]];
  const rows = Array.from(numbers as ArrayLike<unknown>, (row, place) => {
    if (isList(row) && row.length === first.length) return row;
    throw invalid(
      `${field}[${place}]`,
      `must have ${first.length} entries, as the first row does`,
      "SHAPE_MISMATCH",
    );
  });
  const [, Kind = Array] =
    DTYPES.find(([, kind]) => rows.every((row) => row instanceof kind)) ?? [];
  const cells: { [place: number]: unknown; length: number } = new Kind(size(shape));
  rows.forEach((row, place) => {
    for (let column = 0; column < row.length; column++)
      cells[place * row.length + column] = row[column];
  });
  return [shape, elements(field, cells, shape)];
}

export function toTensor(field: string, numbers: Numbers): TensorMessage {
  const [shape, data] = flattened(field, numbers);
  const [dtype] = DTYPES.find(([, kind]) => data instanceof kind) ?? [];
  return create(TensorSchema, {
    shape,
    dtype,
    data: new Uint8Array(data.buffer, data.byteOffset, data.byteLength),
  });
}

/** A tensor in any form that the server takes, with bytes and a shape so that it can be cut. */
export function packed(field: string, tensor: TensorMessage): TensorMessage {
  if (tensor.values.length > 0 && (tensor.dtype || tensor.data.length > 0)) {
    throw invalid(field, "must have either values, or data with a dtype");
  }
  const data = elementsOf(tensor);
  return toTensor(field, tensor.shape.length > 0 ? { shape: tensor.shape, data } : data);
}

/** The length of a tensor's first axis, or 0 if it is unset. */
export function lengthOf(tensor: TensorMessage | undefined): number {
  return tensor?.shape[0] ?? 0;
}

export function slice(tensor: TensorMessage, first: number, length: number): TensorMessage {
  if (lengthOf(tensor) === 0) return tensor;
  const stride = tensor.data.length / tensor.shape[0];
  const data = tensor.data.subarray(first * stride, (first + length) * stride);
  return { ...tensor, shape: [length, ...tensor.shape.slice(1)], data };
}

export function toTable(path: string, table: Table): TableMessage {
  if (typeof table !== "object" || Symbol.iterator in table)
    throw invalid(path, "must be an object with an array for each column");
  const present = Object.entries(table).filter(([, cells]) => cells !== undefined);
  const columns = present.map(([name, cells]) => {
    const field = `${path}.${name}`;
    if (!Array.isArray(cells) || !cells.some((cell) => typeof cell === "string")) {
      return {
        name,
        contents: { case: "numbers" as const, value: toTensor(field, cells as Vector) },
      };
    }
    const values = Array.from(cells, (cell) => cell ?? "");
    if (!values.every((value) => typeof value === "string"))
      throw invalid(field, "mixes labels with other values");
    return { name, contents: { case: "labels" as const, value: { values } } };
  });
  return create(TableSchema, { columns });
}

function elementsOf({ dtype, data, values, columnMajor }: TensorMessage): Elements {
  if (columnMajor)
    throw new LossdError(
      "a tensor is column-major, which only call() takes or gives",
      "UNIMPLEMENTED",
    );
  if (dtype === Dtype.UNSPECIFIED && data.length === 0) return Float64Array.from(values);
  const [, Kind] = DTYPES.find(([known]) => known === dtype) ?? [];
  if (!Kind || data.length % Kind.BYTES_PER_ELEMENT !== 0) {
    const problem = `${data.length} bytes of the dtype ${Dtype[dtype] ?? dtype}`;
    throw new LossdError(
      `a tensor has ${problem}, which only call() takes or gives`,
      "UNIMPLEMENTED",
    );
  }
  // A copy, since a typed array must start on a multiple of its elements' size.
  return new Kind(new Uint8Array(data).buffer);
}

/** The elements as floats: float32 if they are, and otherwise float64. */
export function floats(tensor: TensorMessage): Tensor["data"] {
  const data = elementsOf(tensor);
  return data instanceof Float64Array || data instanceof Float32Array
    ? data
    : Float64Array.from(data as ArrayLike<number>, Number);
}

export function fromTensor(tensor: TensorMessage): Tensor<Tensor["data"] | BigInt64Array> {
  const data =
    tensor.dtype === Dtype.INT64 ? (elementsOf(tensor) as BigInt64Array) : floats(tensor);
  return { shape: tensor.shape, data };
}
