package lossd

import (
	"fmt"
	"math"

	pb "lossd/gen/lossd/v1"
)

const sparseField = "sparse_features"

// sparseCount returns a matrix's number of rows. The server sees only runs of them, so what they
// are cut by is checked here.
func sparseCount(matrix *pb.SparseMatrix) (int, error) {
	if len(matrix.Shape) != 2 {
		return 0, mismatch(sparseField+".shape", "is %v; it must be the number of rows, and of columns", matrix.Shape)
	}
	count, entries, starts := int(matrix.Shape[0]), lengthOf(matrix.Columns), numbersIn(matrix.RowStarts)
	if len(starts) != count+1 {
		return 0, mismatch(sparseField+".row_starts", "has %d elements; %d rows need one more", len(starts), count)
	}
	if values := lengthOf(matrix.Values); values != entries {
		return 0, mismatch(sparseField+".values", "has %d entries, but columns has %d", values, entries)
	}
	for row, start := range starts {
		least, most := starts[max(row-1, 0)], float64(entries)
		if row == 0 {
			least, most = 0, 0
		}
		if row == count {
			least = float64(entries)
		}
		if start != math.Trunc(start) || start < least || start > most {
			return 0, invalid(fmt.Sprintf("%s.row_starts[%d]", sparseField, row),
				"is %v; they must be whole, go from 0 to the %d entries, and not fall", start, entries)
		}
	}
	return count, nil
}

// sparseRun returns some rows of a matrix that [sparseCount] has passed. It copies no entries.
func sparseRun(matrix *pb.SparseMatrix, first, length int) *pb.SparseMatrix {
	starts := numbersIn(slice(matrix.RowStarts, first, length+1))
	before, entries := int(starts[0]), int(starts[length]-starts[0])
	return &pb.SparseMatrix{
		Shape:     []uint32{uint32(length), matrix.Shape[1]},
		RowStarts: raw(pb.Dtype_DTYPE_INT64, mapped(starts, func(start float64) int64 { return int64(start - starts[0]) })),
		Columns:   slice(matrix.Columns, before, entries),
		Values:    slice(matrix.Values, before, entries),
	}
}

// placeInWhole returns the caller's own index for one in the run that begins at the row first.
func placeInWhole(matrix *pb.SparseMatrix, first int, field string, index int) int {
	if field == sparseField+".columns" || field == sparseField+".values" {
		return int(numbersIn(slice(matrix.RowStarts, first, 1))[0]) + index
	}
	return first + index
}

// numbersIn reads a tensor that this package encoded.
func numbersIn(tensor *pb.Tensor) []float64 {
	return decoder{new(error)}.vector(tensor)
}
