//! The options for compiling an output schema, and the mistakes that compiling can find.
//!
//! A schema is converted to JSON Schema before it is compiled, so the place of a mistake has to be
//! mapped back to what the user wrote.

/// What a schema's meaning depends on, apart from its own text.
#[derive(Clone, Copy, Debug, Default)]
pub struct SchemaOptions<'a> {
    /// The stem of the schema's file, or `None` for a schema written inline.
    pub name: Option<&'a str>,
    /// The project's setting, which the schema's own key of that name overrides.
    pub required_by_default: bool,
    /// Whether a tool action uses the schema. This matters if the schema is a list: for a tool,
    /// `items` describes each output record, whereas a model is asked for the whole list as one
    /// field.
    pub for_tool: bool,
}

/// A mistake in a schema that the user wrote.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SchemaDefinitionError {
    /// The keys and list positions that lead to the mistake in what the user wrote.
    pub path: Vec<String>,
    pub message: String,
    pub hint: String,
}

/// A mistake in the schema itself, at a path in its JSON Schema form.
pub(super) struct SchemaCompileError {
    pub(super) path: Vec<String>,
    pub(super) message: String,
    pub(super) hint: String,
}

/// The name of each top-level field, with the path at which the user wrote it.
#[derive(Default)]
pub(super) struct SchemaFieldLocations(Vec<(String, Vec<String>)>);

impl SchemaFieldLocations {
    pub(super) fn add(&mut self, name: &str, written_path: &[String]) {
        self.0.push((name.to_owned(), written_path.to_vec()));
    }

    /// Maps an error's path in the generated JSON Schema to the path that the user wrote.
    pub(super) fn locate_error(&self, error: SchemaCompileError) -> SchemaDefinitionError {
        let SchemaCompileError { path, message, hint } = error;
        if let [keyword, name, rest @ ..] = path.as_slice()
            && keyword == "properties"
            && let Some((_, written_path)) = self.0.iter().find(|(field, _)| field == name)
        {
            return SchemaDefinitionError {
                path: [written_path, rest].concat(),
                message: format!("field `{name}`: {message}"),
                hint,
            };
        }
        SchemaDefinitionError { path, message, hint }
    }
}
