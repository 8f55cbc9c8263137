//! Shows a run's events on standard error: bars on a terminal, plain lines elsewhere.

use std::collections::HashSet;
use std::io::{IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use console::style;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde_json::json;

use super::format::{count, duration, number};
use super::{bar_terminal, log};
use crate::event::{Event, Events};
use crate::plan::Plan;
use crate::record::{Disposition, Tally};
use crate::text::printable;
use crate::vendors::{Spent, Usd};

const REDRAW_EVERY: Duration = Duration::from_millis(100);
/// With no terminal, how often unfinished actions and waits are mentioned.
const LINE_EVERY: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(crate) struct Progress(Arc<Mutex<State>>);

struct State {
    workflow: String,
    quiet: bool,
    /// `None` with no terminal.
    screen: Option<MultiProgress>,
    lanes: Vec<Lane>,
    download: Option<ProgressBar>,
    said: HashSet<String>,
    reported_at: Instant,
    waited_at: Option<Instant>,
}

struct Lane {
    name: String,
    bar: Option<ProgressBar>,
    /// Rows that have not come this far yet. Each is taken for one record until it does.
    rows_ahead: u64,
    arrived: u64,
    tally: Tally,
    spent: Spent,
    ended: bool,
}

impl Progress {
    pub(crate) fn new(plan: &Plan, quiet: bool) -> Self {
        let lanes = plan.actions.iter().map(|action| Lane {
            name: printable(&action.name).into_owned(),
            bar: None,
            rows_ahead: 0,
            arrived: 0,
            tally: Tally::default(),
            spent: Spent::default(),
            ended: false,
        });
        let drawn = !quiet
            && !log::is_json()
            && std::io::stderr().is_terminal()
            && !ProgressDrawTarget::stderr().is_hidden();
        Self(Arc::new(Mutex::new(State {
            workflow: plan.name.clone(),
            quiet,
            screen: drawn.then(|| MultiProgress::with_draw_target(bar_terminal::draw_target())),
            lanes: lanes.collect(),
            download: None,
            said: HashSet::new(),
            reported_at: Instant::now(),
            waited_at: None,
        })))
    }

    pub(crate) fn events(&self) -> Events {
        let progress = self.clone();
        Arc::new(move |event| progress.state().handle(event))
    }

    /// Clears the bars, and gives what each action spent.
    pub(crate) fn finish(&self) -> Vec<Spent> {
        let mut state = self.state();
        let download = state.download.take();
        let bars = state.lanes.iter_mut().filter_map(|lane| lane.bar.take());
        bars.chain(download).for_each(|bar| bar.finish_and_clear());
        state.screen = None;
        state.lanes.iter().map(|lane| lane.spent).collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn handle(&mut self, event: Event) {
        match event {
            Event::Started { rows, files } => self.start(rows, files),
            Event::Arrived { action, records } => {
                let lane = &mut self.lanes[action];
                lane.rows_ahead = lane.rows_ahead.saturating_sub(1);
                lane.arrived += records as u64;
                self.show(action);
            }
            Event::Due { .. }
            | Event::Unasked { .. }
            | Event::Settled { disposition: Disposition::Pending, .. } => {}
            Event::Settled { action, disposition } => {
                self.lanes[action].tally.add(disposition);
                self.show(action);
            }
            Event::Answered { action, usage, cost } => {
                self.lanes[action].spent += Spent::call(usage, cost);
            }
            Event::Prompt { action, text } => {
                self.say(&format!(
                    "prompt of {}:\n{}\n",
                    self.lanes[action].name,
                    printable(&text)
                ));
            }
            Event::Warning(text) => {
                let label = style("warning:").for_stderr().yellow().bold();
                if self.said.insert(text.clone()) {
                    self.say(&format!("{label} {}", printable(&text)));
                }
            }
            Event::Printed(line) => self.say(&printable(&line)),
            Event::Note(text) => self.note(&printable(&text)),
            Event::Waiting { endpoint, wait, reason } => {
                if self.waited_at.is_none_or(|at| at.elapsed() >= LINE_EVERY) {
                    self.waited_at = Some(Instant::now());
                    let line = format!("Waiting {} for {endpoint}: {reason}", duration(wait));
                    self.note(&printable(&line));
                }
            }
            Event::Download { file, done, total } => self.download(&printable(&file), done, total),
        }
    }

    fn start(&mut self, rows: u64, files: usize) {
        if log::is_json() && !self.quiet {
            let fields = json!({"workflow": self.workflow, "records": rows, "files": files});
            log::entry("info", "started", fields);
        } else {
            let (records, files) = (count(rows, "record"), count(files as u64, "file"));
            self.note(&format!("Running {} on {records} from {files}", printable(&self.workflow)));
        }
        let width = self.lanes.iter().map(|lane| lane.name.chars().count()).max().unwrap_or(0);
        let template = "{spinner} {prefix} {bar:24.cyan/dim} {human_pos}/{human_len} {wide_msg}";
        // A line that wraps would leave copies of itself behind.
        let narrow = usize::from(console::Term::stderr().size().1) < width + 50;
        let template = if narrow { "{spinner} {prefix} {percent}% {wide_msg}" } else { template };
        for lane in &mut self.lanes {
            // The counts start over with each pass of a retry; what was spent adds up.
            (lane.rows_ahead, lane.arrived, lane.ended) = (rows, 0, false);
            lane.tally = Tally::default();
            lane.bar.take().inspect(ProgressBar::finish_and_clear);
            lane.bar = self.screen.as_ref().map(|screen| {
                let bar = screen.add(ProgressBar::new(rows).with_style(bar_style(template)));
                bar.set_prefix(format!("{:width$}", lane.name));
                bar.enable_steady_tick(REDRAW_EVERY);
                bar
            });
        }
    }

    fn show(&mut self, action: usize) {
        let lane = &mut self.lanes[action];
        let ends = !lane.ended && lane.tally.total() == lane.expected();
        lane.ended |= ends;
        if let Some(bar) = &lane.bar {
            bar.set_length(lane.expected());
            bar.set_position(lane.tally.total());
            bar.set_message(lane.remarks());
            if ends {
                bar.finish();
            }
        } else if ends {
            self.report(&self.lanes[action]);
        } else if self.reported_at.elapsed() >= LINE_EVERY {
            self.reported_at = Instant::now();
            let working = self.lanes.iter().filter(|lane| !lane.ended && lane.tally.total() > 0);
            working.for_each(|lane| self.report(lane));
        }
    }

    fn download(&mut self, file: &str, done: u64, total: u64) {
        if self.said.insert(format!("download {file}")) {
            self.note(&format!("Downloading {file} ({})", indicatif::DecimalBytes(total)));
            let template = "  {bar:24.green/dim} {decimal_bytes}/{decimal_total_bytes}, {eta} left";
            let bar = ProgressBar::new(total).with_style(bar_style(template));
            let bar = self.screen.as_ref().map(|screen| screen.insert(0, bar));
            std::mem::replace(&mut self.download, bar).inspect(ProgressBar::finish_and_clear);
        }
        if let Some(bar) = &self.download {
            if done < total { bar.set_position(done) } else { bar.finish_and_clear() }
        }
    }

    fn report(&self, lane: &Lane) {
        if self.quiet || !log::is_json() {
            return self.note(&lane.line());
        }
        let Lane { name, tally, .. } = lane;
        let (done, total) = (tally.total(), lane.expected());
        let fields = json!({"action": name, "done": done, "total": total, "dispositions": tally});
        log::entry("info", "progress", fields);
    }

    fn note(&self, line: &str) {
        if !self.quiet {
            self.say(line);
        }
    }

    fn say(&self, line: &str) {
        if log::is_json() {
            return log::message(line);
        }
        // A closed log must not end a run that is being paid for.
        let write = || drop(writeln!(std::io::stderr(), "{line}"));
        match &self.screen {
            Some(screen) => screen.suspend(write),
            None => write(),
        }
    }
}

impl Lane {
    fn expected(&self) -> u64 {
        self.arrived + self.rows_ahead
    }

    fn remarks(&self) -> String {
        let tally = &self.tally;
        let counts = [
            (tally.failures(), "failed"),
            (tally.filtered, "filtered"),
            (tally.sent_elsewhere, "sent elsewhere"),
            (tally.skipped(), "skipped"),
            (tally.deferred, "waiting"),
            (self.spent.usage.input + self.spent.usage.output, "tokens"),
        ];
        let shown = counts.into_iter().filter(|&(count, _)| count > 0);
        let cost = (self.spent.cost > Usd::ZERO).then(|| self.spent.cost_text());
        shown
            .map(|(count, what)| format!("{} {what}", number(count)))
            .chain(cost)
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn line(&self) -> String {
        let (done, all) = (number(self.tally.total()), number(self.expected()));
        format!("  {}: {done}/{all} {}", self.name, self.remarks()).trim_end().to_owned()
    }
}

fn bar_style(template: &str) -> ProgressStyle {
    let style = ProgressStyle::with_template(template).expect("the template is well-formed");
    style.progress_chars("━╸─")
}
