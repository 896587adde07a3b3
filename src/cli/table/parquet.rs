//! A Parquet file's columns as cells, each spelled so that it is read back exactly.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use csv::StringRecord;
use itertools::Itertools;
use jiff::{SignedDuration, civil};
use parquet::basic::{Compression, ConvertedType, LogicalType, TimeUnit, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;

use super::cells::Stored;
use super::expansion::ExpansionLimit;
use super::layout::Body;
use super::{dates, elapsed};
use crate::cli::text::{note, quoted};
use crate::error::Number;

/// The rows that are taken from each column in turn.
const BATCH: usize = 1024;
const NANOSECONDS_A_DAY: i128 = 86_400_000_000_000;

pub(in crate::cli) struct ParquetTable {
    pub(super) names: Vec<String>,
    pub(super) body: Body,
    pub(super) stored: Vec<Stored>,
}

/// What a column's integers or bytes stand for.
#[derive(Clone, Copy, PartialEq)]
enum Annotation {
    Plain,
    Unsigned,
    /// With so many digits after the point.
    Decimal(i32),
    Half,
    /// Ticks of so many nanoseconds since 1970.
    Moment {
        tick: i128,
        is_utc: bool,
    },
    /// The same since midnight.
    TimeOfDay {
        tick: i128,
    },
}

impl ParquetTable {
    pub(super) fn read(bytes: Bytes, mut expansion: ExpansionLimit) -> Result<Self> {
        let file =
            SerializedFileReader::new(bytes).context("the Parquet file is damaged or cut short")?;
        let schema = file.metadata().file_metadata().schema_descr();
        let (flat, lists): (Vec<_>, Vec<_>) = schema
            .columns()
            .iter()
            .enumerate()
            .partition(|(_, column)| column.max_rep_level() == 0);
        for name in lists.iter().filter_map(|(_, column)| column.path().parts().first()).unique() {
            note(format!("column {} holds lists, and is not read", quoted(name)));
        }
        ensure!(!flat.is_empty(), "it has no column of single values");
        // What the file states of itself refuses most large ones at once.
        let mut stated = expansion;
        for group in file.metadata().row_groups() {
            for chunk in flat.iter().filter_map(|(place, _)| group.columns().get(*place)) {
                let is_brotli = matches!(chunk.compression(), Compression::BROTLI(_));
                ensure!(
                    !is_brotli,
                    "it is compressed by Brotli; save it with Snappy, gzip, LZ4 or zstd"
                );
                stated
                    .add(chunk.uncompressed_size().max(group.num_rows().saturating_mul(8)) as u64)?;
            }
        }
        let mut body = Body::new();
        for group in 0..file.num_row_groups() {
            let group = file.get_row_group(group)?;
            let mut readers: Vec<_> =
                flat.iter().map(|(place, _)| group.get_column_reader(*place)).try_collect()?;
            loop {
                let each = readers.iter_mut().zip(&flat);
                let batch: Vec<_> = each
                    .map(|(reader, (_, column))| next_cells(reader, column, &mut expansion))
                    .try_collect()?;
                let rows = batch
                    .iter()
                    .map(StringRecord::len)
                    .all_equal_value()
                    .ok()
                    .context("its columns differ in length")?;
                if rows == 0 {
                    break;
                }
                (0..rows).for_each(|row| {
                    body.push(body.lines.len() + 2, batch.iter().map(|cells| &cells[row]))
                });
            }
        }
        let (names, stored) =
            flat.iter().map(|(_, column)| (column.path().string(), stored(column))).unzip();
        Ok(Self { names, body, stored })
    }
}

fn stored(column: &ColumnDescriptor) -> Stored {
    match (column.physical_type(), Annotation::of(column)) {
        (Type::BOOLEAN | Type::INT96, _)
        | (_, Annotation::Moment { .. } | Annotation::TimeOfDay { .. }) => Stored::Untyped,
        (Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY, Annotation::Plain) => Stored::Text,
        _ => Stored::Numbers,
    }
}

/// The next batch of a column. A null is an empty cell.
fn next_cells(
    reader: &mut ColumnReader,
    column: &ColumnDescriptor,
    expansion: &mut ExpansionLimit,
) -> Result<StringRecord> {
    let (meaning, mut batch) =
        (Annotation::of(column), ColumnBatch { full_level: column.max_def_level(), expansion });
    let legacy_moment = Annotation::Moment { tick: 1_000, is_utc: false };
    match reader {
        ColumnReader::BoolColumnReader(own) => batch.read(own, bool::to_string),
        ColumnReader::Int32ColumnReader(own) if meaning == Annotation::Unsigned => {
            batch.read(own, |value| value.cast_unsigned().to_string())
        }
        ColumnReader::Int64ColumnReader(own) if meaning == Annotation::Unsigned => {
            batch.read(own, |value| value.cast_unsigned().to_string())
        }
        ColumnReader::Int32ColumnReader(own) => {
            batch.read(own, |&value| meaning.integer(value.into()))
        }
        ColumnReader::Int64ColumnReader(own) => {
            batch.read(own, |&value| meaning.integer(value.into()))
        }
        ColumnReader::Int96ColumnReader(own) => {
            batch.read(own, |value| legacy_moment.integer(value.to_micros().into()))
        }
        ColumnReader::FloatColumnReader(own) => batch.read(own, |&value| float(value.into())),
        ColumnReader::DoubleColumnReader(own) => batch.read(own, |&value| float(value)),
        ColumnReader::ByteArrayColumnReader(own) => {
            batch.read(own, |value| meaning.bytes(value.data()))
        }
        ColumnReader::FixedLenByteArrayColumnReader(own) => {
            batch.read(own, |value| meaning.bytes(value.data()))
        }
    }
}

struct ColumnBatch<'a> {
    /// The definition level of a cell that is not null.
    full_level: i16,
    expansion: &'a mut ExpansionLimit,
}

impl ColumnBatch<'_> {
    fn read<T: DataType>(
        &mut self,
        reader: &mut ColumnReaderImpl<T>,
        spell: impl Fn(&T::T) -> String,
    ) -> Result<StringRecord> {
        let (mut levels, mut values, mut cells) = (Vec::new(), Vec::new(), StringRecord::new());
        let (rows, ..) = reader.read_records(BATCH, Some(&mut levels), None, &mut values)?;
        let mut values = values.iter();
        for row in 0..rows {
            let is_present = levels.get(row).is_none_or(|level| *level == self.full_level);
            let cell = is_present.then(|| values.next()).flatten().map(&spell).unwrap_or_default();
            self.expansion.add_cells(1, cell.len())?;
            cells.push_field(&cell);
        }
        Ok(cells)
    }
}

fn float(value: f64) -> String {
    if value.is_nan() { String::new() } else { Number(value).to_string() }
}

impl Annotation {
    /// Older writers give only the converted type.
    fn of(column: &ColumnDescriptor) -> Self {
        use ConvertedType as Old;
        let tick = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 1_000_000,
            TimeUnit::MICROS => 1_000,
            TimeUnit::NANOS => 1,
        };
        match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Timestamp(own)), _) => {
                Self::Moment { tick: tick(&own.unit), is_utc: own.is_adjusted_to_u_t_c }
            }
            (Some(LogicalType::Time(own)), _) => Self::TimeOfDay { tick: tick(&own.unit) },
            (Some(LogicalType::Float16), _) => Self::Half,
            (Some(LogicalType::Date), _) | (_, Old::DATE) => {
                Self::Moment { tick: NANOSECONDS_A_DAY, is_utc: false }
            }
            (Some(LogicalType::Decimal(_)), _) | (_, Old::DECIMAL) => {
                Self::Decimal(column.type_scale())
            }
            (Some(LogicalType::Integer(own)), _) if !own.is_signed => Self::Unsigned,
            (_, Old::UINT_32 | Old::UINT_64) => Self::Unsigned,
            (_, Old::TIMESTAMP_MILLIS) => {
                Self::Moment { tick: tick(&TimeUnit::MILLIS), is_utc: true }
            }
            (_, Old::TIMESTAMP_MICROS) => {
                Self::Moment { tick: tick(&TimeUnit::MICROS), is_utc: true }
            }
            (_, Old::TIME_MILLIS) => Self::TimeOfDay { tick: tick(&TimeUnit::MILLIS) },
            (_, Old::TIME_MICROS) => Self::TimeOfDay { tick: tick(&TimeUnit::MICROS) },
            _ => Self::Plain,
        }
    }

    fn integer(self, value: i128) -> String {
        match self {
            Self::Decimal(scale) if scale != 0 => {
                float(format!("{value}e{}", -i64::from(scale)).parse().unwrap_or(f64::NAN))
            }
            Self::TimeOfDay { tick } => elapsed::spelled((value * tick / 1_000) as i64),
            Self::Moment { tick, is_utc } => {
                let since = SignedDuration::try_from_nanos_i128(value * tick);
                match since.and_then(|since| {
                    civil::datetime(1970, 1, 1, 0, 0, 0, 0).checked_add(since).ok()
                }) {
                    Some(moment) if is_utc => moment.strftime("%Y-%m-%d %H:%M:%S%.fZ").to_string(),
                    Some(moment) => dates::spelled(moment),
                    None => "#DATE!".to_owned(),
                }
            }
            _ => value.to_string(),
        }
    }

    fn bytes(self, bytes: &[u8]) -> String {
        match (self, bytes) {
            (Self::Half, &[low, high]) => float(half::f16::from_le_bytes([low, high]).into()),
            // Big-endian, in two's complement.
            (Self::Decimal(_), [first, rest @ ..]) => {
                let whole = rest.iter().try_fold(i128::from(first.cast_signed()), |sum, &byte| {
                    sum.checked_mul(256)?.checked_add(byte.into())
                });
                whole.map_or_else(|| "#NUM!".to_owned(), |whole| self.integer(whole))
            }
            _ => str::from_utf8(bytes).map_or_else(
                |_| bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
                |text| text.trim().to_owned(),
            ),
        }
    }
}
