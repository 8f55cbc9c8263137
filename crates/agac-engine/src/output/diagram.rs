//! Draws a workflow's graph of actions: with box characters for a terminal, as a Mermaid flowchart,
//! or in Graphviz's DOT language.

use agac_base::text::{collapse_whitespace, escape_controls, truncate_chars};
use agac_workflow::plan::{Action, ActionWork, Plan};

/// The most characters of a condition that the terminal drawing shows.
const MAX_CONDITION_CHARS: usize = 70;

/// Whether the action chooses which of the actions after it run.
fn is_fork(action: &Action) -> bool {
    action.cond_edge.is_some() || matches!(action.work, ActionWork::Route(_))
}

/// Says what must hold for a record to come to the action.
fn condition_label(action: &Action) -> Option<String> {
    let guard = action.guard.as_ref().map(|guard| {
        let word = if guard.is_inverted { "unless" } else { "if" };
        format!("{word} {}", collapse_whitespace(&guard.text))
    });
    match (action.cond_edge_sources.is_empty(), guard) {
        (true, guard) => guard,
        (false, None) => Some("if chosen".into()),
        (false, Some(guard)) => Some(format!("if chosen, and {guard}")),
    }
}

/// Draws a row for each action, in the manner of `git log --graph`. A line runs down from an action
/// for as long as a later action needs it.
pub(crate) fn render_terminal(plan: &Plan) -> String {
    let mut lanes = GraphLanes::new(plan);
    let mut rows = Vec::new();
    for level in plan.levels() {
        if !rows.is_empty() {
            rows.push(GraphRow { step: None, drawing: lanes.draw_gap(), action: None });
        }
        for (index, action) in level.iter().enumerate() {
            let step = (index == 0).then_some(action.level + 1);
            rows.push(GraphRow { step, drawing: lanes.draw_action(action), action: Some(action) });
        }
    }
    let drawing_width = 2 * lanes.sources.len();
    let name_width =
        plan.actions.iter().map(|action| action.name.chars().count()).max().unwrap_or(0);
    let mut text = String::new();
    for GraphRow { step, drawing, action } in rows {
        let label = match action {
            Some(action) => format!("{:name_width$}  {}", action.name, action_remarks(action)),
            None => String::new(),
        };
        let step = step.map(|step| step.to_string()).unwrap_or_default();
        let line = format!("{step:>3}  {drawing:drawing_width$} {label}");
        text += &escape_controls(line.trim_end());
        text.push('\n');
    }
    text
}

/// One line of the terminal drawing: an action, or the gap between two levels.
struct GraphRow<'a> {
    /// The level's number, counted from 1. Only a level's first row has it.
    step: Option<usize>,
    drawing: String,
    action: Option<&'a Action>,
}

/// The columns of the terminal drawing, in each of which a line can run down from one action.
struct GraphLanes {
    /// For each lane, the id of the action whose line runs in it, or `None` if the lane is free.
    sources: Vec<Option<usize>>,
    /// For each action, the id of the last action that needs it, or else its own.
    last_dependents: Vec<usize>,
}

impl GraphLanes {
    fn new(plan: &Plan) -> Self {
        let mut last_dependents: Vec<_> = (0..plan.actions.len()).collect();
        for action in &plan.actions {
            for &need in &action.needs {
                last_dependents[need] = action.id;
            }
        }
        Self { sources: Vec::new(), last_dependents }
    }

    fn draw_gap(&self) -> String {
        self.sources.iter().flat_map(|lane| [passing_symbol(*lane), ' ']).collect()
    }

    /// Draws the row in which the lines of the action's dependencies join it. Then it frees the
    /// lanes that end there, and starts the action's own line.
    fn draw_action(&mut self, action: &Action) -> String {
        let Self { sources, last_dependents } = self;
        let is_dependency =
            |lane: &Option<usize>| lane.is_some_and(|id| action.needs.contains(&id));
        let is_free_after =
            |lane: &Option<usize>| lane.is_none_or(|id| last_dependents[id] == action.id);
        let first_dependency = sources.iter().position(is_dependency);
        let last_dependency = sources.iter().rposition(is_dependency);
        // The action takes the first available lane at or to the right of its last dependency.
        let own_lane = (last_dependency.unwrap_or(0)..sources.len())
            .find(|&index| is_free_after(&sources[index]))
            .unwrap_or(sources.len());
        sources.resize(sources.len().max(own_lane + 1), None);

        let mut drawing = String::new();
        for (index, lane) in sources.iter().enumerate() {
            let is_crossed =
                first_dependency.is_some_and(|first| (first..own_lane).contains(&index));
            let symbol = if index == own_lane {
                if is_fork(action) { '◆' } else { '●' }
            } else if is_dependency(lane) {
                let is_leftmost = Some(index) == first_dependency;
                match (is_free_after(lane), is_leftmost) {
                    (true, true) => '└',
                    (true, false) => '┴',
                    (false, true) => '├',
                    (false, false) => '┼',
                }
            } else if is_crossed && lane.is_none() {
                '─'
            } else {
                passing_symbol(*lane)
            };
            drawing.push(symbol);
            drawing.push(if is_crossed { '─' } else { ' ' });
        }

        for lane in sources.iter_mut() {
            if is_free_after(lane) {
                *lane = None;
            }
        }
        let has_dependents = last_dependents[action.id] > action.id;
        sources[own_lane] = has_dependents.then_some(action.id);
        drawing
    }
}

/// Returns the symbol of a lane that a row does not touch.
fn passing_symbol(lane: Option<usize>) -> char {
    if lane.is_some() { '│' } else { ' ' }
}

fn action_remarks(action: &Action) -> String {
    let mut remarks = vec![match &action.work {
        ActionWork::Route(route) => format!("route on {}", route.field_path.join(".")),
        work if action.is_run_level() && work.kind() != "node" => format!("{}, once", work.kind()),
        work => super::describe::set_operation(action).unwrap_or_else(|| work.kind().to_owned()),
    }];
    if let Some(choice) = &action.cond_edge {
        let targets: Vec<_> = choice.targets.keys().map(String::as_str).collect();
        remarks.push(format!("routes to {}", targets.join(" | ")));
    }
    if let Some(condition) = condition_label(action) {
        remarks.push(truncate_chars(&condition, MAX_CONDITION_CHARS).into_owned());
    }
    remarks.join(", ")
}

/// An arrow from an action to one that needs it, by their ids.
struct DiagramEdge {
    from: usize,
    to: usize,
    condition: Option<String>,
}

fn edges(plan: &Plan) -> Vec<DiagramEdge> {
    let mut edges = Vec::new();
    for action in &plan.actions {
        for &need in &action.needs {
            let is_conditional = action.guard.is_some() || action.cond_edge_sources.contains(&need);
            let label = if is_conditional { condition_label(action) } else { None };
            let condition = label.map(|label| label.trim_start_matches("if ").to_owned());
            edges.push(DiagramEdge { from: need, to: action.id, condition });
        }
    }
    edges
}

/// Draws a Mermaid flowchart. Nodes are numbered, because a name such as `end` is a keyword there.
pub fn render_mermaid(plan: &Plan) -> String {
    // All that Mermaid could read as syntax or markup becomes an entity code.
    let escape_char = |c: char| match c {
        _ if c.is_alphanumeric() || "_.,=!-'".contains(c) => c.to_string(),
        _ if c.is_whitespace() => " ".to_owned(),
        _ => format!("#{};", u32::from(c)),
    };
    let escaped = |text: &str| text.chars().map(escape_char).collect::<String>();
    let mut text = "flowchart TD\n".to_owned();
    for action in &plan.actions {
        let (open, close) = match action.work {
            _ if is_fork(action) => ("{", "}"),
            ActionWork::Llm(_) => ("(", ")"),
            _ => ("[", "]"),
        };
        text += &format!("  n{}{open}\"{}\"{close}\n", action.id, escaped(&action.name));
    }
    for DiagramEdge { from, to, condition } in edges(plan) {
        let label =
            condition.map(|condition| format!("|\"{}\"|", escaped(&condition))).unwrap_or_default();
        text += &format!("  n{from} -->{label} n{to}\n");
    }
    text
}

pub fn render_dot(plan: &Plan) -> String {
    let quoted = |text: &str| {
        let text =
            escape_controls(text).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
        format!("\"{text}\"")
    };
    let mut text = format!("digraph {} {{\n", quoted(&plan.name));
    for action in &plan.actions {
        let shape = if is_fork(action) { "diamond" } else { "box" };
        text += &format!("  n{} [label={}, shape={shape}];\n", action.id, quoted(&action.name));
    }
    for DiagramEdge { from, to, condition } in edges(plan) {
        let label =
            condition.map(|condition| format!(" [label={}, style=dashed]", quoted(&condition)));
        text += &format!("  n{from} -> n{to}{};\n", label.unwrap_or_default());
    }
    text + "}\n"
}
