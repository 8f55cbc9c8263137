//! Shows a run's events on standard error: bars on a terminal, plain lines elsewhere.

use std::collections::HashSet;
use std::io::{IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use console::style;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde_json::json;

use crate::terminal::bar_terminal;
use crate::terminal::log;
use agac_base::text::escape_controls;
use agac_engine::event::{Event, EventSink};
use agac_engine::output::format::duration;
use agac_engine::output::format::number;
use agac_engine::output::format::pluralize;
use agac_llm::{CallTotals, Usd};
use agac_store::record::{Disposition, DispositionCounts};
use agac_workflow::plan::Plan;

const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
/// With no terminal, how often unfinished actions and waits are mentioned.
const PLAIN_LINE_INTERVAL: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(crate) struct ProgressReporter(Arc<Mutex<ProgressState>>);

struct ProgressState {
    workflow: String,
    quiet: bool,
    /// `None` with no terminal.
    bars: Option<MultiProgress>,
    actions: Vec<ActionProgress>,
    download_bar: Option<ProgressBar>,
    printed_messages: HashSet<String>,
    reported_at: Instant,
    wait_reported_at: Option<Instant>,
}

struct ActionProgress {
    name: String,
    bar: Option<ProgressBar>,
    /// Rows that have not come this far yet. Each is taken for one record until it does.
    rows_ahead: u64,
    arrived_records: u64,
    counts: DispositionCounts,
    spent: CallTotals,
    is_finished: bool,
}

impl ProgressReporter {
    pub(crate) fn new(plan: &Plan, quiet: bool) -> Self {
        let lanes = plan.actions.iter().map(|action| ActionProgress {
            name: escape_controls(&action.name).into_owned(),
            bar: None,
            rows_ahead: 0,
            arrived_records: 0,
            counts: DispositionCounts::default(),
            spent: CallTotals::default(),
            is_finished: false,
        });
        let drawn = !quiet
            && !log::is_json()
            && std::io::stderr().is_terminal()
            && !ProgressDrawTarget::stderr().is_hidden();
        Self(Arc::new(Mutex::new(ProgressState {
            workflow: plan.name.clone(),
            quiet,
            bars: drawn.then(|| MultiProgress::with_draw_target(bar_terminal::draw_target())),
            actions: lanes.collect(),
            download_bar: None,
            printed_messages: HashSet::new(),
            reported_at: Instant::now(),
            wait_reported_at: None,
        })))
    }

    pub(crate) fn event_sink(&self) -> EventSink {
        let progress = self.clone();
        Arc::new(move |event| progress.lock_state().handle_event(event))
    }

    /// Clears the bars, and gives what each action spent.
    pub(crate) fn finish(&self) -> Vec<CallTotals> {
        let mut state = self.lock_state();
        let download = state.download_bar.take();
        let bars = state.actions.iter_mut().filter_map(|lane| lane.bar.take());
        bars.chain(download).for_each(|bar| bar.finish_and_clear());
        state.bars = None;
        state.actions.iter().map(|lane| lane.spent).collect()
    }

    fn lock_state(&self) -> MutexGuard<'_, ProgressState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ProgressState {
    fn handle_event(&mut self, event: Event) {
        match event {
            Event::Started { rows, files } => self.start(rows, files),
            Event::RecordsArrived { action, records } => {
                let lane = &mut self.actions[action];
                lane.rows_ahead = lane.rows_ahead.saturating_sub(1);
                lane.arrived_records += records as u64;
                self.update_action(action);
            }
            Event::TaskDue { .. }
            | Event::UncachedCall { .. }
            | Event::TaskFinished { disposition: Disposition::Pending, .. } => {}
            Event::TaskFinished { action, disposition } => {
                self.actions[action].counts.add(disposition);
                self.update_action(action);
            }
            Event::CallAnswered { action, usage, cost } => {
                self.actions[action].spent += CallTotals::from_call(usage, cost);
            }
            Event::Prompt { action, text } => {
                self.print_line(&format!(
                    "prompt of {}:\n{}\n",
                    self.actions[action].name,
                    escape_controls(&text)
                ));
            }
            Event::Warning(text) => {
                let label = style("warning:").for_stderr().yellow().bold();
                if self.printed_messages.insert(text.clone()) {
                    self.print_line(&format!("{label} {}", escape_controls(&text)));
                }
            }
            Event::FunctionOutput(line) => self.print_line(&escape_controls(&line)),
            Event::Note(text) => self.print_unless_quiet(&escape_controls(&text)),
            Event::Waiting { endpoint, wait, reason } => {
                if self.wait_reported_at.is_none_or(|at| at.elapsed() >= PLAIN_LINE_INTERVAL) {
                    self.wait_reported_at = Some(Instant::now());
                    let line = format!("Waiting {} for {endpoint}: {reason}", duration(wait));
                    self.print_unless_quiet(&escape_controls(&line));
                }
            }
            Event::Download { file, done, total } => {
                self.update_download(&escape_controls(&file), done, total)
            }
        }
    }

    fn start(&mut self, rows: u64, files: usize) {
        if log::is_json() && !self.quiet {
            let fields = json!({"workflow": self.workflow, "records": rows, "files": files});
            log::write_entry("info", "started", fields);
        } else {
            let (records, files) = (pluralize(rows, "record"), pluralize(files as u64, "file"));
            self.print_unless_quiet(&format!(
                "Running {} on {records} from {files}",
                escape_controls(&self.workflow)
            ));
        }
        let width = self.actions.iter().map(|lane| lane.name.chars().count()).max().unwrap_or(0);
        let template = "{spinner} {prefix} {bar:24.cyan/dim} {human_pos}/{human_len} {wide_msg}";
        // A line that wraps would leave copies of itself behind.
        let narrow = usize::from(console::Term::stderr().size().1) < width + 50;
        let template = if narrow { "{spinner} {prefix} {percent}% {wide_msg}" } else { template };
        for lane in &mut self.actions {
            // The counts start over with each pass of a retry; what was spent adds up.
            (lane.rows_ahead, lane.arrived_records, lane.is_finished) = (rows, 0, false);
            lane.counts = DispositionCounts::default();
            lane.bar.take().inspect(ProgressBar::finish_and_clear);
            lane.bar = self.bars.as_ref().map(|screen| {
                let bar = screen.add(ProgressBar::new(rows).with_style(bar_style(template)));
                bar.set_prefix(format!("{:width$}", lane.name));
                bar.enable_steady_tick(REDRAW_INTERVAL);
                bar
            });
        }
    }

    fn update_action(&mut self, action: usize) {
        let lane = &mut self.actions[action];
        let ends = !lane.is_finished && lane.counts.total() == lane.expected_records();
        lane.is_finished |= ends;
        if let Some(bar) = &lane.bar {
            bar.set_length(lane.expected_records());
            bar.set_position(lane.counts.total());
            bar.set_message(lane.counts_text());
            if ends {
                bar.finish();
            }
        } else if ends {
            self.report_action(&self.actions[action]);
        } else if self.reported_at.elapsed() >= PLAIN_LINE_INTERVAL {
            self.reported_at = Instant::now();
            let working =
                self.actions.iter().filter(|lane| !lane.is_finished && lane.counts.total() > 0);
            working.for_each(|lane| self.report_action(lane));
        }
    }

    fn update_download(&mut self, file: &str, done: u64, total: u64) {
        if self.printed_messages.insert(format!("download {file}")) {
            self.print_unless_quiet(&format!(
                "Downloading {file} ({})",
                indicatif::DecimalBytes(total)
            ));
            let template = "  {bar:24.green/dim} {decimal_bytes}/{decimal_total_bytes}, {eta} left";
            let bar = ProgressBar::new(total).with_style(bar_style(template));
            let bar = self.bars.as_ref().map(|screen| screen.insert(0, bar));
            std::mem::replace(&mut self.download_bar, bar).inspect(ProgressBar::finish_and_clear);
        }
        if let Some(bar) = &self.download_bar {
            if done < total { bar.set_position(done) } else { bar.finish_and_clear() }
        }
    }

    fn report_action(&self, lane: &ActionProgress) {
        if self.quiet || !log::is_json() {
            return self.print_unless_quiet(&lane.progress_line());
        }
        let ActionProgress { name, counts: tally, .. } = lane;
        let (done, total) = (tally.total(), lane.expected_records());
        let fields = json!({"action": name, "done": done, "total": total, "dispositions": tally});
        log::write_entry("info", "progress", fields);
    }

    fn print_unless_quiet(&self, line: &str) {
        if !self.quiet {
            self.print_line(line);
        }
    }

    fn print_line(&self, line: &str) {
        if log::is_json() {
            return log::write_message(line);
        }
        // A closed log must not end a run that is being paid for.
        let write = || drop(writeln!(std::io::stderr(), "{line}"));
        match &self.bars {
            Some(screen) => screen.suspend(write),
            None => write(),
        }
    }
}

impl ActionProgress {
    fn expected_records(&self) -> u64 {
        self.arrived_records + self.rows_ahead
    }

    fn counts_text(&self) -> String {
        let tally = &self.counts;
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

    fn progress_line(&self) -> String {
        let (done, all) = (number(self.counts.total()), number(self.expected_records()));
        format!("  {}: {done}/{all} {}", self.name, self.counts_text()).trim_end().to_owned()
    }
}

fn bar_style(template: &str) -> ProgressStyle {
    let style = ProgressStyle::with_template(template).expect("the template is well-formed");
    style.progress_chars("━╸─")
}
