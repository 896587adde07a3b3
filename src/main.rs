//! The `lossd` command.

// With the system allocator, page faults on each reply's fresh buffers cost more than the kernels.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    lossd::cli::main()
}
