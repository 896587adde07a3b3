//! An OpenAPI 3.1 document, from the descriptors and their comments.

use std::sync::LazyLock;

use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor, MethodDescriptor};
use serde_json::{Map, Value, json};

use super::unary_methods;
use crate::api::Comment;

pub(in crate::server) fn document() -> &'static str {
    static DOCUMENT: LazyLock<String> = LazyLock::new(|| format!("{:#}\n", build()));
    &DOCUMENT
}

fn build() -> Value {
    let mut schemas = Schemas(Map::from_iter([("Error".to_owned(), error_schema())]));
    let paths = unary_methods().iter().map(|method| {
        let path = format!("/{}/{}", method.parent_service().full_name(), method.name());
        (path, json!({"post": operation(method, &mut schemas)}))
    });
    let paths: Map<_, _> = paths.collect();
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "lossd",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "The unary methods of lossd, by the Connect protocol. Requests may also name fields in snake_case, as the descriptions do.",
            "license": {"name": "Apache 2.0", "identifier": env!("CARGO_PKG_LICENSE")},
        },
        "servers": [{"url": "/"}],
        "security": [{"token": []}, {}],
        "paths": paths,
        "components": {
            "schemas": schemas.0,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}

fn operation(method: &MethodDescriptor, schemas: &mut Schemas) -> Value {
    let content = |schema: Value| json!({"application/json": {"schema": schema}});
    json!({
        "operationId": method.name(),
        "tags": [method.parent_service().name()],
        "description": Comment::at(&method.input(), method.path()).text(),
        "parameters": [{
            "name": "Connect-Timeout-Ms",
            "in": "header",
            "description": "The call's deadline, in milliseconds from now.",
            "schema": {"type": "integer", "minimum": 0},
        }],
        "requestBody": {"required": true, "content": content(schemas.message(&method.input()))},
        "responses": {
            "200": {"description": "The reply.", "content": content(schemas.message(&method.output()))},
            "default": {"description": "A refusal.", "content": content(reference("Error"))},
        },
    })
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

fn error_schema() -> Value {
    let text = |description: &str| json!({"type": "string", "description": description});
    json!({
        "type": "object",
        "required": ["code", "message"],
        "properties": {
            "code": text("The gRPC code in lower case, such as invalid_argument."),
            "message": text("What went wrong, for people to read."),
            "reason": text("A stable name for the cause, such as SHAPE_MISMATCH."),
            "field": text("The path of the field at fault, if one is."),
            "details": {"type": "array", "items": {"type": "object"}, "description": "The status's details, as Connect encodes them."},
        },
    })
}

/// The schemas of the messages that have been met, by their full names.
struct Schemas(Map<String, Value>);

impl Schemas {
    fn message(&mut self, message: &MessageDescriptor) -> Value {
        let name = message.full_name();
        if name == "google.protobuf.Any" {
            return json!({"type": "object", "required": ["@type"]});
        } else if !self.0.contains_key(name) {
            // Its place is taken first, since a message may contain itself.
            self.0.insert(name.to_owned(), Value::Null);
            let fields =
                message.fields().map(|field| (field.json_name().to_owned(), self.field(&field)));
            let properties: Map<_, _> = fields.collect();
            let description = Comment::at(message, message.path()).text();
            self.0[name] =
                json!({"type": "object", "description": description, "properties": properties});
        }
        reference(name)
    }

    fn field(&mut self, field: &FieldDescriptor) -> Value {
        let mut schema = match field.kind() {
            Kind::Message(entry) if field.is_map() => {
                json!({"type": "object", "additionalProperties": self.kind(entry.map_entry_value_field().kind())})
            }
            // In these lists, null is a missing value.
            Kind::Double if field.is_list() => {
                json!({"type": "array", "items": {"type": ["number", "null"], "format": "double"}})
            }
            Kind::String if field.is_list() => {
                json!({"type": "array", "items": {"type": ["string", "null"]}})
            }
            kind if field.is_list() => json!({"type": "array", "items": self.kind(kind)}),
            kind => self.kind(kind),
        };
        let mut description = Comment::at(field.parent_message(), field.path()).text();
        if let Some(oneof) = field.containing_oneof().filter(|oneof| !oneof.is_synthetic()) {
            description += &format!("\nAt most one field of the group `{}` is set.", oneof.name());
        }
        schema["description"] = description.into();
        schema
    }

    fn kind(&mut self, kind: Kind) -> Value {
        match kind {
            Kind::Message(message) => self.message(&message),
            Kind::Enum(own) => {
                let names: Vec<_> = own.values().map(|value| value.name().to_owned()).collect();
                json!({"type": "string", "enum": names})
            }
            Kind::Double => json!({"type": "number", "format": "double"}),
            Kind::Bool => json!({"type": "boolean"}),
            Kind::String => json!({"type": "string"}),
            Kind::Bytes => json!({"type": "string", "contentEncoding": "base64"}),
            Kind::Int64 | Kind::Uint64 => json!({"type": ["string", "integer"], "format": "int64"}),
            Kind::Uint32 => json!({"type": "integer", "minimum": 0, "maximum": u32::MAX}),
            _ => json!({"type": "integer", "format": "int32"}),
        }
    }
}
