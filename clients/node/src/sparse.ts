import type { SparseMatrix, Tensor } from "../generated/lossd/v1/tensor_pb.js";
import { floats, lengthOf, slice, toTensor } from "./arrays.js";
import { invalid, invalidAt } from "./error.js";

const FIELD = "sparse_features";

/** The number of rows. The server sees only runs of them, so what they are cut by is checked here. */
export function sparseCount({ shape, rowStarts, columns, values }: SparseMatrix): number {
  const mismatch = (part: string, problem: string) =>
    invalid(`${FIELD}.${part}`, problem, "SHAPE_MISMATCH");
  if (shape.length !== 2)
    throw mismatch("shape", `is [${shape}]; it must be the number of rows, and of columns`);
  const [[count], entries, starts] = [shape, lengthOf(columns), rowStarts ? floats(rowStarts) : []];
  if (starts.length !== count + 1)
    throw mismatch("row_starts", `has ${starts.length} elements; ${count} rows need one more`);
  if (lengthOf(values) !== entries)
    throw mismatch("values", `has ${lengthOf(values)} entries, but columns has ${entries}`);
  starts.forEach((start, row) => {
    const isInOrder = row === 0 ? start === 0 : start >= starts[row - 1];
    const isWithin = row === count ? start === entries : start <= entries;
    if (Number.isInteger(start) && isInOrder && isWithin) return;
    const rule = `they must be whole, go from 0 to the ${entries} entries, and not fall`;
    throw invalidAt(`${FIELD}.row_starts`, [row], `is ${start}; ${rule}`);
  });
  return count;
}

function startsOf(matrix: SparseMatrix, first: number, length: number): Float64Array {
  return Float64Array.from(floats(slice(matrix.rowStarts as Tensor, first, length + 1)));
}

/** Some rows of a matrix that `sparseCount` has passed. It copies no entries. */
export function sparseRun(matrix: SparseMatrix, first: number, length: number): SparseMatrix {
  const starts = startsOf(matrix, first, length);
  const [before] = starts;
  const entriesOf = (part?: Tensor) => part && slice(part, before, starts[length] - before);
  return {
    ...matrix,
    shape: [length, matrix.shape[1]],
    rowStarts: toTensor(
      FIELD,
      starts.map((start) => start - before),
    ),
    columns: entriesOf(matrix.columns),
    values: entriesOf(matrix.values),
  };
}

/** The caller's own index for one in the run that begins at the row `first`. */
export function placeInWhole(
  matrix: SparseMatrix | undefined,
  first: number,
  field: string,
  index: number,
): number {
  const isEntry = field === `${FIELD}.columns` || field === `${FIELD}.values`;
  // A matrix that was not cut was not checked, so its starts are not read.
  return index + (matrix && isEntry && first > 0 ? startsOf(matrix, first, 0)[0] : first);
}
