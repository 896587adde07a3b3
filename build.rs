//! Generates the messages, their descriptors and the gRPC code, in pure Rust so that no `protoc` is needed.

use std::path::PathBuf;
use std::{env, error::Error, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=proto");
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.include_source_info(true).include_imports(true).open_files([
        "lossd/v1/loss_service.proto",
        "lossd/v1/fit_service.proto",
        "lossd/v1/structure_service.proto",
        "lossd/v1/error.proto",
        "google/rpc/error_details.proto",
    ])?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptors.bin"), compiler.encode_file_descriptor_set())?;

    prost_build::Config::new()
        .enable_type_names()
        .bytes([".lossd"])
        // Their indented examples would be taken for doctests.
        .disable_comments([".google"])
        .compile_fds(compiler.file_descriptor_set())?;

    #[cfg(feature = "grpc")]
    {
        fs::create_dir_all(out.join("services"))?;
        tonic_prost_build::configure()
            .out_dir(out.join("services"))
            .extern_path(".lossd.v1", "crate::api::pb")
            .codec_path("crate::grpc::codec::StrictCodec")
            .compile_fds(compiler.file_descriptor_set())?;
    }
    Ok(())
}
