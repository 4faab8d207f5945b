fn main() -> std::process::ExitCode {
    wheelyard::run()
}
