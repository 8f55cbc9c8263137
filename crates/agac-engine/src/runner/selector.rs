//! Resolves `--select`, which selects actions with dbt's graph syntax. `a+` is `a` with all that
//! depends on it, `+a` is `a` with all that it depends on, and a number limits the distance, as in
//! `2+a+1`.

use agac_base::diagnostic::unknown_name_hint;
use agac_base::error::UserError;
use agac_store::record::{ActionNode, WorkflowGraph};
use agac_workflow::plan::ActionId;
use anyhow::{Result, bail};

/// Returns, for each action, whether any of `selectors` selects it. A space means union, and a
/// comma means intersection.
pub fn select(graph: &WorkflowGraph, selectors: &[String]) -> Result<Vec<bool>> {
    let mut is_selected = vec![false; graph.nodes.len()];
    for selector in selectors.iter().flat_map(|text| text.split_whitespace()) {
        let terms =
            selector.split(',').map(|text| select_term(graph, text)).collect::<Result<Vec<_>>>()?;
        let matching_ids: Vec<_> =
            (0..is_selected.len()).filter(|&id| terms.iter().all(|term| term[id])).collect();
        if matching_ids.is_empty() {
            let message = format!("`{selector}` selects no action");
            let hint = "a comma keeps what both sides select; put a space between actions to run \
                        them all";
            bail!(UserError::invalid(message).with_hint(hint));
        }
        for id in matching_ids {
            is_selected[id] = true;
        }
    }
    if !is_selected.contains(&true) {
        bail!(
            UserError::invalid("--select is empty")
                .with_hint("name an action, as in `--select sort+`")
        );
    }
    Ok(is_selected)
}

/// Returns the action of this name, or all its versions.
pub(crate) fn actions_named(graph: &WorkflowGraph, name: &str) -> Result<Vec<ActionId>> {
    let is_named = |node: &ActionNode| {
        node.name == name
            || node.is_versioned && node.name.rsplit_once('_').is_some_and(|(base, _)| base == name)
    };
    let found: Vec<_> =
        graph.nodes.iter().filter(|node| is_named(node)).map(|node| node.id).collect();
    if found.is_empty() {
        let names = graph.nodes.iter().map(|node| node.name.as_str());
        bail!(
            UserError::not_found(format!("there is no action `{name}`"))
                .with_hint(unknown_name_hint(name, names, "leave it out"))
        );
    }
    Ok(found)
}

/// Returns, for each action, whether one term such as `2+a+` selects it.
fn select_term(graph: &WorkflowGraph, text: &str) -> Result<Vec<bool>> {
    let parse_depth =
        |digits: &str| if digits.is_empty() { Some(usize::MAX) } else { digits.parse().ok() };
    let depth_above =
        text.split_once('+').and_then(|(digits, rest)| Some((parse_depth(digits)?, rest)));
    let (depth_above, rest) = depth_above.unwrap_or((0, text));
    let depth_below =
        rest.rsplit_once('+').and_then(|(name, digits)| Some((parse_depth(digits)?, name)));
    let (depth_below, name) = depth_below.unwrap_or((0, rest));

    // How many more steps each action may be from the named ones, upwards and downwards.
    let mut steps_up = vec![None; graph.nodes.len()];
    let mut steps_down = vec![None; graph.nodes.len()];
    for id in actions_named(graph, name)? {
        steps_up[id] = Some(depth_above);
        steps_down[id] = Some(depth_below);
    }
    let after_one_step = |steps: Option<usize>| steps?.checked_sub(1);
    for node in graph.nodes.iter().rev() {
        for &dependency in &node.branches {
            steps_up[dependency] = steps_up[dependency].max(after_one_step(steps_up[node.id]));
        }
    }
    for node in &graph.nodes {
        for &dependency in &node.branches {
            steps_down[node.id] = steps_down[node.id].max(after_one_step(steps_down[dependency]));
        }
    }
    Ok(steps_up
        .into_iter()
        .zip(steps_down)
        .map(|(up, down)| up.is_some() || down.is_some())
        .collect())
}
