import { create } from "@bufbuild/protobuf";
import { type Table as TableMessage, TableSchema } from "../generated/lossd/v1/table_pb.js";
import {
  Dtype,
  type Tensor as TensorMessage,
  TensorSchema,
} from "../generated/lossd/v1/tensor_pb.js";
import { invalid } from "./error.js";

const MILLISECONDS_A_DAY = 86_400_000;

/** Dates become days since 1970, as in lossd's other clients. NaN, null and undefined are missing. */
type Cell = number | bigint | boolean | Date | null | undefined;
type Vector = ArrayLike<Cell>;

/** A row-major array of any shape. */
export interface Tensor {
  shape: number[];
  data: Float64Array | Float32Array;
}

/** Numbers travel as float64, unless they come in a `Float32Array`. A list of lists is a list of rows. */
export type Numbers = Vector | readonly Vector[] | { shape: readonly number[]; data: Vector };
/** Numbers, or the labels of a factor. */
export type Column = Vector | readonly (string | null | undefined)[];
export type Table = Record<string, Column>;

function isList(value: unknown): value is ArrayLike<unknown> {
  return Array.isArray(value) || (ArrayBuffer.isView(value) && "length" in value);
}

function floats(field: string, cells: ArrayLike<unknown>): Tensor["data"] {
  if (cells instanceof Float64Array || cells instanceof Float32Array) return cells;
  return Float64Array.from(cells, (cell, place) => {
    if (cell instanceof Date) return cell.getTime() / MILLISECONDS_A_DAY;
    if (cell === null || cell === undefined) return Number.NaN;
    if (["number", "bigint", "boolean"].includes(typeof cell)) return Number(cell);
    throw invalid(field, `has a value of type ${typeof cell} at ${place}; it must be a number`);
  });
}

function flattened(field: string, numbers: Numbers): Tensor {
  if (!isList(numbers)) {
    if (!Array.isArray(numbers.shape) || !isList(numbers.data))
      throw invalid(field, "must be an array, or {shape, data}");
    const size = numbers.shape.reduce((product, axis) => product * axis, 1);
    if (numbers.shape.length === 0 || size !== numbers.data.length) {
      throw invalid(field, `has ${numbers.data.length} elements, but the shape [${numbers.shape}]`);
    }
    return { shape: [...numbers.shape], data: floats(field, numbers.data) };
  }
  if (!isList(numbers[0])) return { shape: [numbers.length], data: floats(field, numbers) };
  const [rows, width] = [Array.from<unknown>(numbers), numbers[0].length];
  const Elements = rows.every((row) => row instanceof Float32Array) ? Float32Array : Float64Array;
  const data = new Elements(rows.length * width);
  rows.forEach((row, place) => {
    if (!isList(row) || row.length !== width) {
      throw invalid(
        `${field}[${place}]`,
        `must have ${width} entries, as the first row does`,
        "SHAPE_MISMATCH",
      );
    }
    data.set(floats(`${field}[${place}]`, row), place * width);
  });
  return { shape: [rows.length, width], data };
}

export function toTensor(field: string, numbers: Numbers): TensorMessage {
  const { shape, data } = flattened(field, numbers);
  const dtype = data instanceof Float32Array ? Dtype.FLOAT32 : Dtype.FLOAT64;
  return create(TensorSchema, {
    shape,
    dtype,
    data: new Uint8Array(data.buffer, data.byteOffset, data.byteLength),
  });
}

export function toTable(table: Table): TableMessage {
  const columns = Object.entries(table).map(([name, cells]) => {
    const field = `table.${name}`;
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

export function fromTensor(tensor: TensorMessage): Tensor {
  // A copy, since a typed array must start on a multiple of its elements' size.
  const { buffer } = new Uint8Array(tensor.data);
  const data = tensor.dtype === Dtype.FLOAT32 ? new Float32Array(buffer) : new Float64Array(buffer);
  return {
    shape: tensor.shape,
    data: tensor.values.length > 0 ? Float64Array.from(tensor.values) : data,
  };
}

/** For a tensor that the server always sends as float64. */
export function doubles(tensor: TensorMessage | undefined): Float64Array | undefined {
  return tensor && (fromTensor(tensor).data as Float64Array);
}
