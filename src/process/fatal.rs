//! Finding the cause in the log of a program that has ended.

const LONGEST: usize = 600;

/// The line that says why, without its time stamp, so that it reads the same after every crash.
pub fn fatal_message(log: &str) -> String {
    let lines = || log.lines().rev().map(str::trim).filter(|line| !line.is_empty());
    let mut message =
        lines().find_map(fatal).or_else(|| lines().next().map(plain)).unwrap_or_else(|| "no output".into());
    message.truncate(message.floor_char_boundary(LONGEST));
    message
}

/// Whether the program logged why it ended.
pub fn has_fatal_line(log: &str) -> bool {
    log.lines().any(|line| fatal(line.trim()).is_some())
}

fn fatal(line: &str) -> Option<String> {
    let marked = ["Error: ", "error: ", "panic: ", "flag provided but not defined", "invalid value "];
    let is_fatal = marked.iter().any(|mark| line.starts_with(mark))
        || [r#""command failed""#, r#""level":"fatal""#, r#""level":"panic""#].iter().any(|mark| line.contains(mark))
        || klog(line).is_some() && line.starts_with('F');
    is_fatal.then(|| plain(line))
}

fn plain(line: &str) -> String {
    if let Ok(serde_json::Value::Object(entry)) = serde_json::from_str(line) {
        let parts = ["msg", "message", "error"].map(|field| entry.get(field).and_then(|value| value.as_str()));
        return parts.into_iter().flatten().collect::<Vec<_>>().join(": ");
    }
    klog(line).unwrap_or(line).trim_start_matches(r#""command failed" err="#).to_owned()
}

/// The message of a line such as `E1225 10:00:00.000000 12 run.go:72] message`.
fn klog(line: &str) -> Option<&str> {
    let date = line.strip_prefix(['I', 'W', 'E', 'F'])?.get(..4)?;
    date.bytes().all(|byte| byte.is_ascii_digit()).then(|| line.split_once("] "))?.map(|(_, message)| message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_is_found_among_usage_and_stack_traces() {
        for (log, cause) in [
            ("Error: unknown flag: --x\nUsage:\n  kube-apiserver [flags]\n", "Error: unknown flag: --x"),
            ("I1225 1:0:0.1 7 a.go:1] hi\nE1225 1:0:0.2 7 run.go:72] \"command failed\" err=\"bad\"\n", "\"bad\""),
            ("F1225 1:0:0.1 7 a.go:1] no storage\ngoroutine 1 [running]:\n", "no storage"),
            (r#"{"level":"fatal","ts":"now","msg":"cannot start","error":"disk full"}"#, "cannot start: disk full"),
            ("one\ntwo\n\n", "two"),
            ("", "no output"),
        ] {
            assert_eq!(fatal_message(log), cause);
        }
    }
}
