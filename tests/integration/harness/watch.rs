//! Reading a watch.

use http::Response;
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::Value;

use super::DEADLINE;

pub struct Watch {
    path: String,
    pub code: u16,
    body: Body,
    unread: Vec<u8>,
}

impl Watch {
    pub(super) fn new(path: &str, response: Response<Body>) -> Self {
        Self { path: path.to_owned(), code: response.status().as_u16(), body: response.into_body(), unread: Vec::new() }
    }

    /// The next event, or the `Status` of a refused watch. `None` once the stream has ended.
    pub async fn next(&mut self) -> Option<Value> {
        loop {
            let mut values = serde_json::Deserializer::from_slice(&self.unread).into_iter();
            match values.next() {
                Some(Ok(event)) => {
                    self.unread.drain(..values.byte_offset());
                    return Some(event);
                }
                Some(Err(error)) if !error.is_eof() => panic!("the watch of {} is not JSON: {error}", self.path),
                _ => {}
            }
            let frame = tokio::time::timeout(DEADLINE, self.body.frame()).await;
            let frame = frame.unwrap_or_else(|_| panic!("the watch of {} is silent", self.path))?.ok()?;
            self.unread.extend(frame.into_data().unwrap_or_default());
        }
    }

    /// Every event up to and including the first that `last` accepts.
    pub async fn through(&mut self, last: impl Fn(&Value) -> bool) -> Vec<Value> {
        let mut events = Vec::new();
        while !events.last().is_some_and(&last) {
            let event = self.next().await;
            events.push(event.unwrap_or_else(|| panic!("the watch of {} ended after {events:?}", self.path)));
        }
        events
    }

    /// The code with which the server ends or refuses the watch.
    pub async fn failure(mut self) -> u16 {
        if self.code != 200 {
            return self.code;
        }
        let event = self.next().await.unwrap_or_default();
        assert_eq!(event["type"], "ERROR", "{event}");
        serde_json::from_value(event["object"]["code"].clone()).unwrap()
    }
}
