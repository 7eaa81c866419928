//! The renderer's own process: it limits itself, then answers requests until its input ends.

use std::io::{self, BufRead, BufWriter, Write};

use rustix::process::{Resource, Rlimit, getrlimit, setpriority_process, setrlimit};
use serde::Serialize;

use super::limits::{CPU_SECONDS, STACK};
use super::protocol::{Object, Refusal, Request, Source};
use crate::manager::bootstrap::template::Variables;
use crate::manager::bootstrap::{documents, job_spec, unpack};

const NICENESS: i32 = 10;

/// `memory` is in bytes.
pub fn serve(memory: u64) -> io::Result<()> {
    lower(Resource::Data, memory, memory)?;
    // The first limit sends SIGXCPU, by which the manager knows the cause.
    lower(Resource::Cpu, CPU_SECONDS, CPU_SECONDS + 1)?;
    lower(Resource::Core, 0, 0)?;
    // The manager comes first when CPU or memory is short. The limits hold without these two.
    let _ = setpriority_process(None, NICENESS);
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    // A thread's stack has the same size whatever `ulimit -s` says.
    let worker = std::thread::Builder::new().stack_size(STACK).spawn(answer_requests)?;
    worker.join().map_err(|_| io::Error::other("the renderer panicked"))?
}

fn lower(resource: Resource, soft: u64, hard: u64) -> io::Result<()> {
    let ceiling = getrlimit(resource).maximum.unwrap_or(u64::MAX);
    Ok(setrlimit(resource, Rlimit { current: Some(soft.min(ceiling)), maximum: Some(hard.min(ceiling)) })?)
}

fn answer_requests() -> io::Result<()> {
    let mut lines = io::stdin().lock().lines();
    let Some(first) = lines.next() else { return Ok(()) };
    let variables = Variables::of(serde_json::from_str(&first?)?);
    reply(Ok(()))?;
    for line in lines {
        match serde_json::from_str(&line?)? {
            Request::Manifest { source, limit } => reply(manifest(source, limit, &variables)?)?,
            Request::Job { template, name, user } => {
                let built = job_spec::build(&serde_json::from_str(&template)?, &name, user, &variables);
                reply(built.map_err(|invalid| Refusal(invalid.to_string())))?;
            }
        }
    }
    Ok(())
}

fn reply(result: Result<impl Serialize, Refusal>) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    serde_json::to_writer(&mut out, &result)?;
    out.write_all(b"\n")?;
    out.flush()
}

fn manifest(source: Source, limit: usize, variables: &Variables) -> io::Result<Result<Option<Vec<Object>>, Refusal>> {
    let Source { bytes, compression, template, secret } = source;
    let text = match unpack::text(bytes.0, compression, limit) {
        Ok(text) if text.trim().is_empty() => return Ok(Ok(None)),
        Ok(text) => text,
        Err(error) => return Ok(Err(Refusal(error.to_string()))),
    };
    match documents::read(&text, template.then_some(variables)) {
        Ok(objects) => Ok(Ok(Some(objects.into_iter().map(encode).collect::<Result<_, _>>()?))),
        Err(mut broken) => {
            if secret {
                broken.problem = "not a valid manifest (what a Secret holds is not quoted here)".to_owned();
            }
            Ok(Err(Refusal(broken.to_string())))
        }
    }
}

fn encode(object: documents::Object) -> serde_json::Result<Object> {
    let documents::Object { api_version, kind, name, body, document } = object;
    let text = |pointer| body.pointer(pointer)?.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    let is_definition = api_version == "apiextensions.k8s.io/v1" && kind == "CustomResourceDefinition";
    Ok(Object {
        namespace: text("/metadata/namespace"),
        defines: text("/spec/names/kind").filter(|_| is_definition),
        body: serde_json::value::to_raw_value(&body)?,
        api_version,
        kind,
        name,
        document,
    })
}
