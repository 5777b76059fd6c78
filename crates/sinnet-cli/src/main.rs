//! The `sinnet` command.

fn main() -> std::process::ExitCode {
    sinnet_cli::run(std::env::args_os(), &sinnet::config::Registry::new()).into()
}
