//! A sparse matrix as its lines, which are its rows or its columns.

use itertools::izip;

/// Each line's entries, end to end.
#[derive(Clone, Debug)]
pub struct Compressed {
    starts: Vec<usize>,
    places: Vec<u32>,
    values: Vec<f64>,
}

/// The entries of one line.
#[derive(Clone, Copy, Default)]
pub struct SparseLine<'a> {
    pub places: &'a [u32],
    pub values: &'a [f64],
}

impl Compressed {
    /// No lines yet, and room for so many.
    pub fn with_capacity(lines: usize, entries: usize) -> Self {
        let mut starts = Vec::with_capacity(lines + 1);
        starts.push(0);
        Self { starts, places: Vec::with_capacity(entries), values: Vec::with_capacity(entries) }
    }

    /// Adds a line, without its zeros.
    pub fn push(&mut self, entries: impl IntoIterator<Item = (usize, f64)>) {
        for (place, value) in entries.into_iter().filter(|entry| entry.1 != 0.0) {
            self.places.push(place as u32);
            self.values.push(value);
        }
        self.starts.push(self.places.len());
    }

    pub fn lines(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn entries(&self) -> usize {
        self.places.len()
    }

    /// A line beyond the last has no entries.
    #[inline(always)]
    pub fn line(&self, line: usize) -> SparseLine<'_> {
        match self.starts.get(line..line + 2) {
            Some(&[start, end]) => {
                SparseLine { places: &self.places[start..end], values: &self.values[start..end] }
            }
            _ => SparseLine::default(),
        }
    }

    /// The matrix of these `lines` alone.
    pub fn select(&self, lines: &[usize]) -> Self {
        let entries = lines.iter().map(|&line| self.line(line).places.len()).sum();
        let mut selected = Self::with_capacity(lines.len(), entries);
        for line in lines.iter().map(|&line| self.line(line)) {
            selected.places.extend_from_slice(line.places);
            selected.values.extend_from_slice(line.values);
            selected.starts.push(selected.places.len());
        }
        selected
    }

    /// The same matrix by its other lines, of which there are `count`.
    pub fn transposed(&self, count: usize) -> Self {
        let mut starts = vec![0; count + 1];
        self.places.iter().for_each(|&place| starts[place as usize + 1] += 1);
        (0..count).for_each(|line| starts[line + 1] += starts[line]);
        let (mut places, mut values) = (vec![0; self.entries()], vec![0.0; self.entries()]);
        let mut next = starts.clone();
        for line in 0..self.lines() {
            for (place, value) in self.line(line).entries() {
                (places[next[place]], values[next[place]]) = (line as u32, value);
                next[place] += 1;
            }
        }
        Self { starts, places, values }
    }
}

impl<'a> SparseLine<'a> {
    #[inline(always)]
    pub fn entries(self) -> impl Iterator<Item = (usize, f64)> + Clone + 'a {
        izip!(self.places, self.values).map(|(&place, &value)| (place as usize, value))
    }

    /// The sum of `term` of each place and value.
    #[inline(always)]
    pub fn sum(self, term: impl Fn(usize, f64) -> f64) -> f64 {
        /// Independent sums hide the latency of the additions.
        const SUMS: usize = 4;
        let ((places, last_places), (values, last_values)) =
            (self.places.as_chunks::<SUMS>(), self.values.as_chunks::<SUMS>());
        let mut sums = [0.0; SUMS];
        for (places, values) in izip!(places, values) {
            for lane in 0..SUMS {
                sums[lane] += term(places[lane] as usize, values[lane]);
            }
        }
        let tail = Self { places: last_places, values: last_values }.entries();
        tail.fold((sums[0] + sums[1]) + (sums[2] + sums[3]), |sum, (place, x)| sum + term(place, x))
    }

    #[inline(always)]
    pub fn dot(self, vector: &[f64]) -> f64 {
        self.sum(|place, value| value * vector[place])
    }

    /// Adds `factor` times the line to `sums`.
    #[inline(always)]
    pub fn add_to(self, sums: &mut [f64], factor: f64) {
        self.entries().for_each(|(place, value)| sums[place] += factor * value);
    }
}
