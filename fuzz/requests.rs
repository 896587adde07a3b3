//! From request bytes to reply. See docs/architecture.md for how to run it.

#![no_main]

#[path = "../tests/api/fuzz/oracle.rs"]
mod oracle;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    oracle::check(bytes);
});
