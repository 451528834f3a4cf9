fn main() -> std::process::ExitCode {
    ca_priority_helper::run()
}
