//! `agac ui` starts the web server. On this machine, a user signs in with a one-time link that the
//! command prints. Behind a proxy (`--public-url`), users sign in with passwords.

use std::io::{self, IsTerminal};
use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::process::{Command, ExitCode, Stdio};

use agac_agent::user_settings::{UserAccounts, UserSettings};
use agac_base::error::UserError;
use agac_engine::api::ProjectApi;
use agac_web::{WebServer, bind_loopback_near};
use anyhow::{Context, Result, ensure};
use reqwest::Url;

use super::print::{print, print_stderr};

const DEFAULT_PORT: u16 = 7420;

/// Serve a web page to watch runs, trace records and review results
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac ui --port 0 --no-open")]
pub(super) struct UiArgs {
    /// The port; 0 picks a free one [default: 7420, or the next that is free]
    #[arg(short, long, value_name = "N")]
    port: Option<u16>,
    /// Do not open a browser
    #[arg(long)]
    no_open: bool,
    /// The address to listen on; one beyond loopback needs --public-url
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    host: IpAddr,
    /// The https address of a proxy in front of it; users then sign in with passwords
    #[arg(long, value_name = "URL", value_parser = parse_https_origin)]
    public_url: Option<Url>,
}

fn parse_https_origin(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| url.scheme() == "https" && url.path() == "/");
    url.ok_or("write it as https://HOST, with no path")
}

pub(super) fn run(args: UiArgs, api: &ProjectApi) -> Result<ExitCode> {
    ensure!(
        args.host.is_loopback() || args.public_url.is_some(),
        UserError::invalid("other machines may reach the page only through a proxy that ends TLS")
            .with_hint("give its address with --public-url, or tunnel to loopback with ssh -L")
    );
    ensure!(
        args.public_url.is_none() || !UserAccounts::for_current_user().load_all()?.is_empty(),
        UserError::environment("nobody could sign in")
            .with_hint("add a user with `agac assistant user add NAME --role operator`")
    );
    api.project()?;
    let listener = bind(&args)?;
    let address = listener.local_addr()?;
    let server = WebServer::new(
        api.context().clone(),
        UserSettings::for_current_user(),
        address,
        args.public_url.as_ref(),
    );
    if let Some(url) = args.public_url {
        print_stderr(format_args!("Listening on {address}, for the proxy at\n"));
        print(format_args!("{url}\n"))?;
    } else {
        print_stderr("Open this link to sign in. It works once. Ctrl-C stops the server.\n");
        print(format_args!("{}\n", server.admin_link()?))?;
        if !args.no_open {
            open_browser(&server.admin_link()?);
        }
        if io::stdin().is_terminal() {
            let server = server.clone();
            std::thread::spawn(move || print_link_on_enter(&server));
        }
    }
    server.serve(listener).context("the server has stopped")?;
    Ok(ExitCode::SUCCESS)
}

fn bind(args: &UiArgs) -> Result<TcpListener> {
    // A proxy is set up for one port, so only a local server may move on to the next free one.
    if args.port.is_none() && args.public_url.is_none() && args.host == Ipv4Addr::LOCALHOST {
        return bind_loopback_near(DEFAULT_PORT);
    }
    let host = args.host;
    let port = args.port.unwrap_or(DEFAULT_PORT);
    TcpListener::bind((host, port)).map_err(|error| {
        let message = format!("cannot listen on port {port} of {host}: {error}");
        UserError::environment(message).with_hint("`--port 0` picks a free one").into()
    })
}

/// Prints a new sign-in link each time that the user presses Enter.
fn print_link_on_enter(server: &WebServer) -> Result<()> {
    for _ in io::stdin().lines() {
        print(format_args!("{}\n", server.admin_link()?))?;
    }
    Ok(())
}

/// Tries to open `link` in the user's browser. If there is none, the printed link still works.
fn open_browser(link: &str) {
    let (program, args): (_, &[&str]) = match std::env::consts::OS {
        "macos" => ("open", &[]),
        "windows" => ("rundll32", &["url.dll,FileProtocolHandler"]),
        _ => ("xdg-open", &[]),
    };
    let mut command = Command::new(program);
    command.args(args).arg(link).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    std::thread::spawn(move || command.status());
}
