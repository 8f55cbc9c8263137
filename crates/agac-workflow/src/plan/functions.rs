//! The Python functions that shape a workflow's results.

use std::path::Path;

use super::{
    Action, ActionWork, GuardCondition, InputSource, Plan, PythonFunction, ReplySpec, RuleTest,
    StatePatcher,
};
use agac_data::input::ChunkMethod;

impl Plan {
    /// Whether this function cuts input files into chunks.
    pub fn uses_chunk_function(&self, file: &Path, name: &str) -> bool {
        self.input_sources.iter().any(|feed| {
            let InputSource::Files(chunking) = feed else { return false };
            matches!(&chunking.method, ChunkMethod::Custom(own) if own.file == file && own.name == name)
        })
    }
}

impl Action {
    /// Its tool, guard, `dispatch_task` calls, validation and rules. One may come more than once.
    pub fn functions(&self) -> Vec<&PythonFunction> {
        let mut functions = Vec::new();
        match &self.work {
            ActionWork::Tool(tool) => functions.push(&tool.function),
            ActionWork::StatePatch(StatePatcher::Python { function, .. }) => {
                functions.push(function)
            }
            ActionWork::Llm(llm) => {
                functions.extend(&llm.dispatched_functions);
                if let ReplySpec::Dispatched(schema) = &llm.reply {
                    functions.extend(schema.calls.iter().map(|call| &call.function));
                }
            }
            _ => {}
        }
        if let Some(guard) = &self.guard
            && let GuardCondition::Function { function, .. } = &guard.condition
        {
            functions.push(function);
        }
        functions.extend(self.checks.reprompt.iter().flat_map(|reprompt| &reprompt.validation));
        for (_, test) in self.checks.expect.iter().flat_map(|expect| &expect.rules) {
            if let RuleTest::Function(function) = test {
                functions.push(function);
            }
        }
        functions
    }
}
