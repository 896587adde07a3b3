//! The comments of the `.proto` files, which are the text of the catalogue.

use itertools::Itertools;
use prost_reflect::MessageDescriptor;

/// A summary, then lines of the form `Label: text`, whose continuations are indented.
pub(crate) struct Comment(String);

impl Comment {
    /// The comment above the item at `path` in the file of `neighbour`.
    pub fn at(neighbour: &MessageDescriptor, path: &[i32]) -> Self {
        let mut locations = neighbour
            .parent_file_descriptor_proto()
            .source_code_info
            .iter()
            .flat_map(|info| &info.location);
        let text = locations
            .find(|location| location.path == path)
            .map_or("", |location| location.leading_comments());
        Self(text.replace("\r\n", "\n").replace("\n   ", " "))
    }

    #[cfg(feature = "cli")]
    pub fn text(&self) -> String {
        self.0.lines().map(str::trim).join("\n")
    }

    pub fn summary(&self) -> String {
        self.0
            .lines()
            .map(str::trim)
            .take_while(|line| !line.is_empty() && !line.starts_with("Default: "))
            .join(" ")
    }

    pub fn labelled(&self, label: &str) -> String {
        let text =
            self.0.lines().find_map(|line| line.trim().strip_prefix(label)?.strip_prefix(": "));
        text.unwrap_or_default().to_owned()
    }
}
