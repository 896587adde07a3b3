//! The part of a graph that some outputs need, as instructions on registers that each hold a block of rows.

use super::graph::{Graph, Node, NodeId};
use super::operation::{Instruction, execute};
use crate::numeric::{Float, Isa, WIDEST};

/// The registers together take about this much, so that they stay in the first level of cache.
const CACHE_BYTES: usize = 24 << 10;
/// A longer block would hide no more of the cost of choosing an instruction.
const LONGEST_BLOCK: usize = 512;

#[derive(Clone, Debug, Default)]
pub struct Program {
    instructions: Vec<Instruction>,
    /// Each is in a register of its own, which nothing overwrites. So is each input, by its number.
    constants: Vec<(usize, f64)>,
    inputs: Vec<(usize, usize)>,
    outputs: Vec<usize>,
    registers: usize,
}

impl Program {
    pub fn new(graph: &Graph, outputs: &[NodeId]) -> Self {
        let is_needed = graph.reachable(outputs, Node::sources);
        let needed = || (0..is_needed.len()).filter(|&id| is_needed[id]);
        // A composite is its body, so they share a register.
        let mut computed: Vec<_> = (0..is_needed.len()).collect();
        let mut last_use = vec![0; is_needed.len()];
        for id in needed() {
            match graph.node(id) {
                Node::Composite { body, .. } => computed[id] = computed[body],
                Node::Apply(_, operands) => {
                    operands.iter().for_each(|&operand| last_use[computed[operand]] = id)
                }
                _ => {}
            }
        }
        outputs.iter().for_each(|&output| last_use[computed[output]] = usize::MAX);

        let (mut program, mut register_of, mut free) =
            (Self::default(), vec![0; is_needed.len()], Vec::new());
        for id in needed() {
            register_of[id] = program.registers;
            match graph.node(id) {
                Node::Composite { body, .. } => register_of[id] = register_of[body],
                Node::Constant(bits) => {
                    program.constants.push((program.registers, f64::from_bits(bits)))
                }
                Node::Input(number) => program.inputs.push((program.registers, number)),
                Node::Apply(operation, operands) => {
                    for source in operands.map(|operand| computed[operand]) {
                        if last_use[source] == id && matches!(graph.node(source), Node::Apply(..)) {
                            free.push(register_of[source]);
                            last_use[source] = 0;
                        }
                    }
                    register_of[id] = free.pop().unwrap_or(program.registers);
                    let operands = operands.map(|operand| register_of[operand]);
                    program.instructions.push(Instruction {
                        operation,
                        operands,
                        result: register_of[id],
                    });
                }
            }
            program.registers = program.registers.max(register_of[id] + 1);
        }
        program.outputs = outputs.iter().map(|&output| register_of[output]).collect();
        program
    }

    /// Readies `registers` for so many `rows`. Returns how many of them a block holds.
    pub fn prepare<T: Float>(&self, rows: usize, registers: &mut Registers<T>) -> usize {
        let in_cache = CACHE_BYTES / size_of::<T>() / self.registers.max(1);
        let block = rows.min(in_cache).clamp(1, LONGEST_BLOCK).next_multiple_of(WIDEST);
        registers.cells.resize(self.registers * block + WIDEST, T::default());
        // A vector that straddles two lines of cache takes twice as long to store.
        registers.start = registers.cells.as_ptr().align_offset(64).min(WIDEST);
        registers.block = block;
        for &(register, value) in &self.constants {
            registers.get_mut(register).fill(T::from_f64(value));
        }
        block
    }

    /// Computes a block of so many `rows`. `read` is given the number of each input, and room for its values.
    pub fn run<T: Float>(
        &self,
        isa: Isa,
        registers: &mut Registers<T>,
        rows: usize,
        mut read: impl FnMut(usize, &mut [T]),
    ) {
        for &(register, number) in &self.inputs {
            read(number, &mut registers.get_mut(register)[..rows]);
        }
        execute(
            isa,
            &self.instructions,
            &mut registers.cells[registers.start..],
            registers.block,
            rows,
        );
    }

    /// Every output at the first row of the last block.
    #[inline]
    pub fn first_row<T: Float>(&self, registers: &Registers<T>) -> impl Iterator<Item = T> {
        let Registers { cells, start, block } = registers;
        self.outputs.iter().map(move |register| cells[start + register * block])
    }

    /// The output at this `place` for the last block, and whatever follows its rows. Empty if there is none.
    pub fn output<'a, T: Float>(&self, place: usize, registers: &'a Registers<T>) -> &'a [T] {
        let Registers { cells, start, block } = registers;
        self.outputs.get(place).map_or(&[], |register| &cells[start + register * block..][..*block])
    }
}

/// Working memory, which grows to what a program needs.
#[derive(Default)]
pub struct Registers<T> {
    cells: Vec<T>,
    start: usize,
    block: usize,
}

impl<T> Registers<T> {
    fn get_mut(&mut self, register: usize) -> &mut [T] {
        &mut self.cells[self.start + register * self.block..][..self.block]
    }
}
