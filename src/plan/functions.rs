//! The Python functions that shape a workflow's results.

use std::path::Path;

use super::{Action, Condition, Feed, Function, Patcher, Plan, Test, Wanted, Work};
use crate::input::Method;

impl Plan {
    /// Whether this function cuts input files into chunks.
    pub(crate) fn splits_with(&self, file: &Path, name: &str) -> bool {
        self.feeds.iter().any(|feed| {
            let Feed::Files(chunking) = feed else { return false };
            matches!(&chunking.method, Method::Custom(own) if own.file == file && own.name == name)
        })
    }
}

impl Action {
    /// Its tool, guard, `dispatch_task` calls, validation and rules. One may come more than once.
    pub(crate) fn functions(&self) -> Vec<&Function> {
        let mut functions = Vec::new();
        match &self.work {
            Work::Tool(tool) => functions.push(&tool.function),
            Work::Patch(Patcher::Python { function, .. }) => functions.push(function),
            Work::Llm(llm) => {
                functions.extend(&llm.dispatched);
                if let Wanted::Dispatched(schema) = &llm.reply {
                    functions.extend(schema.calls.iter().map(|call| &call.function));
                }
            }
            _ => {}
        }
        if let Some(guard) = &self.guard
            && let Condition::Function { function, .. } = &guard.condition
        {
            functions.push(function);
        }
        functions.extend(self.checks.reprompt.iter().flat_map(|reprompt| &reprompt.validation));
        for (_, test) in self.checks.expect.iter().flat_map(|expect| &expect.rules) {
            if let Test::Function(function) = test {
                functions.push(function);
            }
        }
        functions
    }
}
