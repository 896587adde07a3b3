//! Generates the gRPC code and its descriptors, in pure Rust so that no `protoc` is needed.

use std::path::PathBuf;
use std::{env, error::Error, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=proto");
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.include_source_info(true).include_imports(true).open_files([
        "lossd/v1/loss_service.proto",
        "lossd/v1/fit_service.proto",
        "google/rpc/error_details.proto",
    ])?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptors.bin"), compiler.encode_file_descriptor_set())?;

    let mut messages = prost_build::Config::new();
    messages.enable_type_names().bytes([".lossd"]).extern_path(".google.rpc", "::tonic_types::pb");
    tonic_prost_build::configure()
        .codec_path("crate::grpc::codec::StrictCodec")
        .compile_fds_with_config(compiler.file_descriptor_set(), messages)?;
    Ok(())
}
