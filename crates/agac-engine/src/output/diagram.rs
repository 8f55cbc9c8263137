//! A workflow's graph, for a terminal, Mermaid or Graphviz.

use agac_base::text::{escape_controls, truncate_chars};
use agac_workflow::plan::{Action, ActionWork, Plan};

fn is_fork(action: &Action) -> bool {
    action.cond_edge.is_some() || matches!(action.work, ActionWork::Route(_))
}

/// What must hold for a record to come to the action.
fn condition_label(action: &Action) -> Option<String> {
    let guard = action.guard.as_ref().map(|guard| {
        let word = if guard.is_inverted { "unless" } else { "if" };
        format!("{word} {}", guard.text.split_whitespace().collect::<Vec<_>>().join(" "))
    });
    match (action.cond_edge_sources.is_empty(), guard) {
        (true, guard) => guard,
        (false, None) => Some("if chosen".into()),
        (false, Some(guard)) => Some(format!("if chosen, and {guard}")),
    }
}

/// One row for each action. A line runs down from an action for as long as another needs it.
pub fn render_terminal(plan: &Plan) -> String {
    let mut last_use: Vec<_> = (0..plan.actions.len()).collect();
    plan.actions.iter().for_each(|it| it.needs.iter().for_each(|&need| last_use[need] = it.id));
    let (mut lanes, mut rows) = (Vec::<Option<usize>>::new(), Vec::new());
    let passing = |lane: &Option<usize>| if lane.is_some() { '│' } else { ' ' };
    for level in plan.levels() {
        if !rows.is_empty() {
            rows.push((None, lanes.iter().flat_map(|lane| [passing(lane), ' ']).collect(), None));
        }
        for action in level {
            let is_need = |lane: &Option<usize>| lane.is_some_and(|id| action.needs.contains(&id));
            let ends = |lane: &Option<usize>| lane.is_none_or(|id| last_use[id] == action.id);
            let (first, last) = (lanes.iter().position(is_need), lanes.iter().rposition(is_need));
            let own = (last.unwrap_or(0)..lanes.len())
                .find(|&at| ends(&lanes[at]))
                .unwrap_or(lanes.len());
            lanes.resize(lanes.len().max(own + 1), None);
            let mut drawn = String::new();
            for (at, lane) in lanes.iter().enumerate() {
                let is_crossed = first.is_some_and(|first| (first..own).contains(&at));
                drawn.push(match (is_need(lane), ends(lane), Some(at) == first) {
                    _ if at == own && is_fork(action) => '◆',
                    _ if at == own => '●',
                    (true, true, true) => '└',
                    (true, true, false) => '┴',
                    (true, false, true) => '├',
                    (true, false, false) => '┼',
                    _ if is_crossed && lane.is_none() => '─',
                    _ => passing(lane),
                });
                drawn.push(if is_crossed { '─' } else { ' ' });
            }
            lanes.iter_mut().filter(|lane| ends(lane)).for_each(|lane| *lane = None);
            lanes[own] = (last_use[action.id] > action.id).then_some(action.id);
            rows.push((
                (action.id == level[0].id).then_some(action.level + 1),
                drawn,
                Some(action),
            ));
        }
    }
    let width = 2 * lanes.len();
    let names = plan.actions.iter().map(|it| it.name.chars().count()).max().unwrap_or(0);
    let lines = rows.into_iter().map(|(step, drawn, action): (_, String, _)| {
        let label = action
            .map(|it| format!("{:names$}  {}", it.name, action_remarks(it)))
            .unwrap_or_default();
        let step = step.map(|step| step.to_string()).unwrap_or_default();
        format!("{}\n", escape_controls(format!("{step:>3}  {drawn:width$} {label}").trim_end()))
    });
    lines.collect()
}

fn action_remarks(action: &Action) -> String {
    let mut remarks = vec![match &action.work {
        ActionWork::Route(route) => format!("route on {}", route.field_path.join(".")),
        work if action.is_run_level() && work.kind() != "node" => format!("{}, once", work.kind()),
        work => work.kind().to_owned(),
    }];
    if let Some(choice) = &action.cond_edge {
        let targets: Vec<_> = choice.targets.keys().map(String::as_str).collect();
        remarks.push(format!("routes to {}", targets.join(" | ")));
    }
    remarks.extend(condition_label(action).map(|text| truncate_chars(&text, 70).into_owned()));
    remarks.join(", ")
}

/// Each as the numbers of its ends, and its condition.
fn edges(plan: &Plan) -> impl Iterator<Item = (usize, usize, Option<String>)> {
    plan.actions.iter().flat_map(|action| {
        action.needs.iter().map(|&need| {
            let is_plain = action.guard.is_none() && !action.cond_edge_sources.contains(&need);
            let label = condition_label(action).filter(|_| !is_plain);
            (need, action.id, label.map(|it| it.trim_start_matches("if ").to_owned()))
        })
    })
}

/// Nodes are numbered, because a name such as `end` is a keyword of Mermaid's.
pub fn render_mermaid(plan: &Plan) -> String {
    // All that Mermaid could read as syntax or markup becomes an entity code.
    let one = |c: char| match c {
        _ if c.is_alphanumeric() || "_.,=!-'".contains(c) => c.to_string(),
        _ if c.is_whitespace() => " ".to_owned(),
        _ => format!("#{};", u32::from(c)),
    };
    let escaped = |text: &str| text.chars().map(one).collect::<String>();
    let mut text = "flowchart TD\n".to_owned();
    for action in &plan.actions {
        let (open, close) = match action.work {
            _ if is_fork(action) => ("{", "}"),
            ActionWork::Llm(_) => ("(", ")"),
            _ => ("[", "]"),
        };
        text += &format!("  n{}{open}\"{}\"{close}\n", action.id, escaped(&action.name));
    }
    for (from, to, label) in edges(plan) {
        let label = label.map(|it| format!("|\"{}\"|", escaped(&it))).unwrap_or_default();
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
    for (from, to, label) in edges(plan) {
        let label = label.map(|it| format!(" [label={}, style=dashed]", quoted(&it)));
        text += &format!("  n{from} -> n{to}{};\n", label.unwrap_or_default());
    }
    text + "}\n"
}
