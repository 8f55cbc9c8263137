//! Names a set of actions, as dbt names models: `a`, `a+`, `+a`, `2+a+1`, `a+,+b`.

use anyhow::{Result, bail};

use agac_base::diagnostic::unknown_name_hint;
use agac_base::error::UserError;
use agac_store::record::{ActionNode, WorkflowGraph};
use agac_workflow::plan::ActionId;

/// For each action, whether any of `selectors` takes it. Spaces unite, and commas intersect.
pub fn select(graph: &WorkflowGraph, selectors: &[String]) -> Result<Vec<bool>> {
    let mut any = vec![false; graph.nodes.len()];
    for selector in selectors.iter().flat_map(|text| text.split_whitespace()) {
        let terms =
            selector.split(',').map(|text| select_term(graph, text)).collect::<Result<Vec<_>>>()?;
        let taken: Vec<_> =
            (0..any.len()).filter(|&id| terms.iter().all(|term| term[id])).collect();
        if taken.is_empty() {
            bail!(UserError::invalid(format!("`{selector}` selects no action")).with_hint(
                "a comma keeps what both sides select; put a space between actions to run \
                 them all"
            ));
        }
        taken.into_iter().for_each(|id| any[id] = true);
    }
    if !any.contains(&true) {
        bail!(
            UserError::invalid("--select is empty")
                .with_hint("name an action, as in `--select sort+`")
        );
    }
    Ok(any)
}

/// The action of this name, or all its versions.
pub fn actions_named(graph: &WorkflowGraph, name: &str) -> Result<Vec<ActionId>> {
    let is_named = |node: &ActionNode| {
        node.name == name
            || node.is_versioned && node.name.rsplit_once('_').is_some_and(|(base, _)| base == name)
    };
    let found: Vec<_> = graph.nodes.iter().filter(|node| is_named(node)).map(|n| n.id).collect();
    if found.is_empty() {
        let names = graph.nodes.iter().map(|node| node.name.as_str());
        bail!(
            UserError::not_found(format!("there is no action `{name}`"))
                .with_hint(unknown_name_hint(name, names, "leave it out"))
        );
    }
    Ok(found)
}

fn select_term(graph: &WorkflowGraph, text: &str) -> Result<Vec<bool>> {
    let depth =
        |digits: &str| if digits.is_empty() { Some(usize::MAX) } else { digits.parse().ok() };
    let above = text.split_once('+').and_then(|(digits, rest)| Some((depth(digits)?, rest)));
    let (above, rest) = above.unwrap_or((0, text));
    let below = rest.rsplit_once('+').and_then(|(name, digits)| Some((depth(digits)?, name)));
    let (below, name) = below.unwrap_or((0, rest));

    // How many more steps each action may be from the named ones, upwards and downwards.
    let (mut up, mut down) = (vec![None; graph.nodes.len()], vec![None; graph.nodes.len()]);
    for id in actions_named(graph, name)? {
        (up[id], down[id]) = (Some(above), Some(below));
    }
    let further = |steps: Option<usize>| steps?.checked_sub(1);
    for node in graph.nodes.iter().rev() {
        for &branch in &node.branches {
            up[branch] = up[branch].max(further(up[node.id]));
        }
    }
    for node in &graph.nodes {
        for &branch in &node.branches {
            down[node.id] = down[node.id].max(further(down[branch]));
        }
    }
    Ok(up.into_iter().zip(down).map(|(up, down)| up.or(down).is_some()).collect())
}
