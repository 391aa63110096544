//! `login`: signs in to a remote server with OAuth.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;

use crate::runtime;
use guardrails_console::Browser;
use guardrails_hosts::home::Home;
use guardrails_relay::remote::login::{Options, sign_in};
use guardrails_relay::remote::{ClientMetadataUrl, parse_url, secret_from};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-guardrails-kit login https://mcp.example.com/mcp")]
pub struct Args {
    /// The server's URL, as `wrap --url` gets it
    #[arg(required_unless_present = "print_client_metadata")]
    url: Option<String>,
    /// A scope to ask for [default: those that the server names]
    #[arg(long = "scope", value_name = "SCOPE")]
    scopes: Vec<String>,
    /// The id of a client that you registered [default: register one now]
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// The environment variable that holds that client's secret
    #[arg(long, value_name = "ENV_VAR", requires = "client_id")]
    client_secret_env: Option<String>,
    /// The https address of your Client ID Metadata Document, for providers that accept one
    #[arg(long, value_name = "ADDRESS")]
    client_metadata_url: Option<ClientMetadataUrl>,
    /// Print the document to publish at that address, and do not sign in
    #[arg(long, requires = "client_metadata_url")]
    print_client_metadata: bool,
    /// The port of the redirect URI, http://127.0.0.1:PORT/callback [default: any free one]
    #[arg(long)]
    port: Option<u16>,
    /// Accept an authorization server on a private network
    #[arg(long)]
    allow_private_addresses: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let (true, Some(url)) = (args.print_client_metadata, &args.client_metadata_url) {
        writeln!(io::stdout(), "{:#}", url.document(args.port.filter(|&port| port != 0)))?;
        return Ok(ExitCode::SUCCESS);
    }
    let (server, home) = (parse_url(&args.url.unwrap_or_default())?, Home::locate()?);
    let options = Options {
        client_id: args.client_id,
        client_secret: args.client_secret_env.as_deref().map(secret_from).transpose()?,
        client_metadata_url: args.client_metadata_url,
        scopes: args.scopes,
        port: args.port.unwrap_or_default(),
        allow_private_addresses: args.allow_private_addresses,
    };
    let visit = async |page: &url::Url| {
        let _ =
            writeln!(io::stderr(), "Sign in with your browser. If none opens, go to\n\n{page}\n");
        if let Err(error) = Browser::find().open(page.as_str()).await {
            let _ = writeln!(io::stderr(), "{error:#}");
        }
    };
    let signed_in = runtime::block_on(sign_in(&server, options, &home.state, visit));
    let outcome = match signed_in.context("cannot sign in")? {
        true => "Signed in.",
        false => "This server needs no login.",
    };
    writeln!(io::stdout(), "{outcome} `wrap --url` and `install` can now use it.")?;
    Ok(ExitCode::SUCCESS)
}
