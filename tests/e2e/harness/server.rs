//! A running `tidegate serve`, killed on drop.

use std::net::SocketAddr;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::watch;
use tokio::time::timeout;

use super::Client;

/// Only there to turn a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Server {
    pub postgres: SocketAddr,
    pub flight: SocketAddr,
    pub http: SocketAddr,
    printed: watch::Receiver<Vec<String>>,
    process: Child,
}

impl Server {
    /// Runs a `serve` command, and waits until it is ready.
    pub async fn start(command: std::process::Command) -> Self {
        let mut process = Command::from(command).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let (sender, printed) = watch::channel(Vec::new());
        // The server must never find its output closed or full.
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                sender.send_modify(|printed| printed.push(line));
            }
        });
        let postgres = address(&printed, "listening postgres ").await;
        let flight = address(&printed, "listening flight ").await;
        let http = address(&printed, "listening http ").await;
        Self { postgres, flight, http, printed, process }
    }

    /// Of a group's own listener.
    pub async fn group_address(&self, group: &str, protocol: &str) -> SocketAddr {
        address(&self.printed, &format!("group {group} listening {protocol} ")).await
    }

    pub async fn connect(&self) -> Client {
        self.connect_with("").await
    }

    /// `parameters` are pairs in libpq's form, such as `application_name=x`.
    pub async fn connect_with(&self, parameters: &str) -> Client {
        Client::connect(self.postgres, parameters).await.unwrap()
    }

    pub fn pid(&self) -> u32 {
        self.process.id().unwrap()
    }

    pub fn hang_up(&self) {
        kill_process(Pid::from_raw(self.pid() as i32).unwrap(), Signal::HUP).unwrap();
    }

    pub async fn stop(mut self) {
        kill_process(Pid::from_raw(self.pid() as i32).unwrap(), Signal::TERM).unwrap();
        let status = timeout(PATIENCE, self.process.wait()).await.expect("the server did not stop").unwrap();
        assert!(status.success(), "the server ended with {status}");
    }
}

async fn address(printed: &watch::Receiver<Vec<String>>, prefix: &str) -> SocketAddr {
    let find = |lines: &Vec<String>| lines.iter().find_map(|line| line.strip_prefix(prefix)?.parse().ok());
    let mut printed = printed.clone();
    let lines = timeout(PATIENCE, printed.wait_for(|lines| find(lines).is_some())).await;
    find(&lines.expect("the server did not start").expect("the server ended before it was ready")).unwrap()
}
