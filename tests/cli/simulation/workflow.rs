//! Draws a random workflow with its input, and edits them.

use fastrand::Rng;
use serde_json::{Value, json};

use super::model::REFUSED_WORD;

pub(super) struct RandomWorkflow {
    steps: Vec<Step>,
    has_key: bool,
    /// The rows of each input file.
    pub(super) files: [Vec<Value>; 2],
    next_id: u32,
    /// What has been changed so far, for the report of a failure.
    pub(super) edits: Vec<&'static str>,
}

/// One entry of `actions`. Its settings are drawn from `seed` whenever the YAML is written.
struct Step {
    name: String,
    kind: StepKind,
    parent: Option<usize>,
    seed: u64,
    /// A number in the step's prompt or settings, which edits change.
    revision: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum StepKind {
    Model,
    Unnest,
    Dedupe,
    Take,
    Group,
}

/// The fields that a step can read.
#[derive(Clone)]
struct Readable {
    /// A field with few values.
    category: String,
    /// The fields that tell this record from most others.
    identity: Vec<String>,
    /// The nearest model action.
    model: Option<String>,
}

impl RandomWorkflow {
    pub(super) fn draw(random: &mut Rng) -> Self {
        use StepKind::{Dedupe, Group, Model, Take, Unnest};
        let mut steps = Vec::new();
        for index in 0..random.usize(2..6) {
            let kind = [Model, Model, Unnest, Dedupe, Take, Group][random.usize(0..6)];
            let parent = if random.u8(0..4) == 0 { random.usize(0..=index) } else { index };
            let name = format!("s{index}");
            steps.push(Step {
                name,
                kind,
                parent: parent.checked_sub(1),
                seed: random.u64(..),
                revision: 0,
            });
        }
        let mut workflow = Self {
            steps,
            has_key: random.bool(),
            files: Default::default(),
            next_id: 0,
            edits: Vec::new(),
        };
        for _ in 0..random.usize(3..9) {
            workflow.add_row(random);
        }
        workflow
    }

    fn add_row(&mut self, random: &mut Rng) {
        self.next_id += 1;
        let text = match random.u8(0..20) {
            0 => REFUSED_WORD.to_owned(),
            1..=3 => "same".to_owned(),
            _ => format!("text {}", self.next_id),
        };
        let tags: Vec<_> = (0..random.u8(0..4)).map(|_| random.u8(0..4)).collect();
        let kind = [json!("a"), json!("b"), Value::Null][random.usize(0..3)].clone();
        let row =
            json!({"id": self.next_id, "text": text, "kind": kind, "tags": tags, "unread": 0});
        let file = &mut self.files[random.usize(0..2)];
        file.insert(random.usize(0..=file.len()), row);
    }

    /// Makes one change. Returns true if the input's rows and ids stay as they are.
    pub(super) fn edit(&mut self, random: &mut Rng) -> bool {
        let step = random.usize(0..self.steps.len());
        let larger = usize::from(self.files[1].len() > self.files[0].len());
        let row = random.usize(0..self.files[larger].len());
        let (edit, keeps_input) = match random.u8(0..9) {
            0 | 1 => {
                self.steps[step].revision = (self.steps[step].revision + 1) % 2;
                ("revise a step", true)
            }
            2 => {
                self.steps[step].name.push('x');
                ("rename a step", false)
            }
            3 => {
                self.has_key = !self.has_key;
                ("add or remove the key", false)
            }
            4 => {
                for row in self.files.iter_mut().flatten() {
                    row["unread"] = random.u32(..).into();
                }
                ("change an unread column", false)
            }
            5 => {
                self.files[larger][row]["text"] = format!("edited {}", random.u32(..)).into();
                ("edit a row", false)
            }
            6 if self.files[larger].len() > 1 => {
                self.files[larger].remove(row);
                ("remove a row", false)
            }
            7 => {
                let moved = self.files[larger].remove(row);
                self.files[1 - larger].insert(0, moved);
                ("move a row", false)
            }
            _ => {
                self.add_row(random);
                ("add a row", false)
            }
        };
        self.edits.push(edit);
        keeps_input
    }

    pub(super) fn to_yaml(&self, url: &str) -> String {
        let mut defaults = json!({
            "model_vendor": "openai", "model_name": "test-model", "base_url": format!("{url}/v1"),
            "api_key": "SIMULATION_KEY", "retry": false,
        });
        if self.has_key {
            defaults["data_source"] = json!({"key": "id"});
        }
        let input = Readable {
            category: "source.kind".into(),
            identity: vec!["source.text".into()],
            model: None,
        };
        let mut text = format!("name: flow\ndefaults: {defaults}\nactions:\n");
        let mut readable_after: Vec<Readable> = Vec::new();
        for (index, step) in self.steps.iter().enumerate() {
            let mut readable = step.parent.map_or(&input, |parent| &readable_after[parent]).clone();
            let mut entry = step.to_entry(index, &mut readable);
            entry["dependencies"] =
                step.parent.iter().map(|&parent| &*self.steps[parent].name).collect();
            text += &format!("  - {entry}\n");
            readable_after.push(readable);
        }
        text
    }
}

impl Step {
    /// Returns the step's entry, and updates `readable` to what the steps below it can read.
    fn to_entry(&self, index: usize, readable: &mut Readable) -> Value {
        let Self { name, revision, .. } = self;
        let mut random = Rng::with_seed(self.seed);
        let condition =
            readable.model.as_ref().filter(|_| random.bool()).map(|model| format!("{model}.ok"));
        let category = readable.category.clone();
        let mut entry = match self.kind {
            StepKind::Model => {
                let printed: Vec<_> =
                    readable.identity.iter().map(|field| format!("{{{{ {field} }}}}")).collect();
                let prompt = format!("M{index}.{revision} {}", printed.join(" "));
                let reuse = (random.u8(0..5) == 0).then_some("request");
                json!({"name": name, "guard": condition, "prompt": prompt, "reuse": reuse})
            }
            StepKind::Group => {
                let fields = if random.u8(0..4) == 0 { "all" } else { &category };
                let fold = random.bool().then(|| json!({"max_tokens": 120}));
                let order_by = (random.u8(0..3) == 0).then(|| &readable.identity[0]);
                json!({
                    "name": name, "group_by": fields, "fold": fold, "order_by": order_by, "guard": condition,
                    "max_failed": random.u8(0..2), "context_scope": {"observe": readable.identity},
                    "prompt": format!("G{index}.{revision} {{{{ group.key }}}} {{{{ group.count }}}}"),
                })
            }
            StepKind::Unnest => {
                let list = format!("{}.tags", readable.model.as_deref().unwrap_or("source"));
                readable.category = format!("{name}.value");
                readable.identity.push(readable.category.clone());
                json!({"unnest": name, "of": list})
            }
            StepKind::Dedupe => {
                if random.u8(0..3) == 0 {
                    readable.identity.push(format!("{name}.count"));
                }
                let field =
                    if random.u64(0..2) == *revision { &category } else { &readable.identity[0] };
                json!({"dedupe": name, "on": field})
            }
            StepKind::Take => {
                let order_by = (random.u8(0..5) == 0).then(|| format!("{category} desc"));
                let per = (random.u8(0..5) == 0).then_some(&category);
                let count = random.u64(1..5) + 2 * revision;
                json!({"take": name, "count": count, "where": condition, "order_by": order_by, "per": per})
            }
        };
        if matches!(self.kind, StepKind::Model | StepKind::Group) {
            entry["schema"] = json!({"id": "string!", "kind": "string!", "ok": "boolean!", "tags": "array[string]!"});
            if self.kind == StepKind::Group {
                readable.identity.clear();
            }
            readable.identity.insert(0, format!("{name}.id"));
            readable.identity.truncate(2);
            readable.category = format!("{name}.kind");
            readable.model = Some(name.clone());
        }
        entry.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        entry
    }
}
