//! Generates the messages, their descriptors and the gRPC code, in pure Rust so that no `protoc` is needed.

use std::path::PathBuf;
use std::{env, error::Error, fs};

use heck::ToSnakeCase;
use protox::prost_reflect::{DescriptorPool, MethodDescriptor, ServiceDescriptor};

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
    fs::write(out.join("dispatch.rs"), dispatch(&compiler.descriptor_pool()))?;
    fs::write(out.join("handlers.rs"), handlers(&compiler.descriptor_pool()))?;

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

/// The methods that are answered through `Call`: those that take one message, with something in it.
fn calls(service: &ServiceDescriptor) -> impl Iterator<Item = MethodDescriptor> {
    service
        .methods()
        .filter(|method| !method.is_client_streaming() && method.input().fields().len() > 0)
}

/// For `api/dispatch.rs`: each call's path and request, and each reply's tensors.
fn dispatch(pool: &DescriptorPool) -> String {
    let (mut paths, mut replies) = (String::new(), String::new());
    for service in pool.services() {
        for method in calls(&service) {
            let (request, reply) = (method.input(), method.output());
            paths += &format!("\"{}/{}\" => {},\n", service.name(), method.name(), request.name());
            let tensors = reply.fields().filter(|field| {
                let is_tensor = field.kind().as_message().is_some_and(|own| own.name() == "Tensor");
                is_tensor && !field.is_list() && field.containing_oneof().is_none()
            });
            let tensors: String =
                tensors.map(|own| format!("{} = {}, ", own.name(), own.number())).collect();
            replies += &format!("{}: {tensors};\n", reply.name());
        }
    }
    format!("requests! {{\n{paths}}}\nreplies! {{\n{replies}}}\n")
}

/// For `grpc/handlers`: a macro for each service, which implements it around the methods that it is given.
fn handlers(pool: &DescriptorPool) -> String {
    let of_service = |service: ServiceDescriptor| {
        let of_call = |method: MethodDescriptor| {
            let (name, request, reply) =
                (method.name().to_snake_case(), method.input(), method.output());
            format!(
                "async fn {name}(&self, request: tonic::Request<pb::{}>) -> Handled<pb::{}> {{ self.unary(request).await }}\n",
                request.name(),
                reply.name()
            )
        };
        let (name, unary): (_, String) = (service.name(), calls(&service).map(of_call).collect());
        let module = name.to_snake_case();
        format!(
            "macro_rules! {module} {{ ($($others:tt)*) => {{\n#[tonic::async_trait]\nimpl pb::{module}_server::{name} for Handler {{\n{unary}$($others)*\n}}\n}} }}\n"
        )
    };
    pool.services().map(of_service).collect()
}
