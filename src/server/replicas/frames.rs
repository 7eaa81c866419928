//! What holder and standby say to each other, as JSON on an upgraded connection.

use std::io;

use futures::{SinkExt, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{ReadHalf, WriteHalf};
use tokio_util::codec::{FramedRead, FramedWrite, LengthDelimitedCodec};

use crate::view::{Entry, Position};

pub const PATH: &str = "/replicas/log";
/// Replicas that differ in it do not follow each other. Change it with any change that an older build would misread.
pub const PROTOCOL: &str = "airfield-log/1";
/// Above the size of any event that a member may send.
const MAX_FRAME: usize = 64 << 20;
const WRITE_BUFFER: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
pub enum FromHolder {
    /// The first frame. With `snapshot`, the first batch replaces the standby's view.
    Start {
        snapshot: bool,
    },
    Entry(Entry),
    /// Ends a batch.
    Commit(Position),
    /// It follows all that was in the log when the ping came, so a standby that lags loses its grant.
    Pong {
        granted: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub enum FromStandby {
    Applied(Position),
    /// The next is sent only after the answer.
    Ping(Position),
    Leave,
}

pub struct Reader(FramedRead<ReadHalf<TokioIo<Upgraded>>, LengthDelimitedCodec>);
pub struct Writer(FramedWrite<WriteHalf<TokioIo<Upgraded>>, LengthDelimitedCodec>);

pub fn split(connection: Upgraded) -> (Reader, Writer) {
    let (reader, writer) = tokio::io::split(TokioIo::new(connection));
    let mut codec = LengthDelimitedCodec::builder();
    let mut writer = codec.max_frame_length(MAX_FRAME).new_write(writer);
    writer.set_backpressure_boundary(WRITE_BUFFER);
    (Reader(codec.new_read(reader)), Writer(writer))
}

impl Reader {
    /// Dropping it loses no frame.
    pub async fn next<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        Ok(serde_json::from_slice(&self.0.next().await.ok_or(io::ErrorKind::UnexpectedEof)??)?)
    }
}

impl Writer {
    pub async fn feed(&mut self, frame: impl Serialize) -> io::Result<()> {
        self.0.feed(bytes::Bytes::from(serde_json::to_vec(&frame)?)).await
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        SinkExt::<bytes::Bytes>::flush(&mut self.0).await
    }

    pub async fn send(&mut self, frame: impl Serialize) -> io::Result<()> {
        self.feed(frame).await?;
        self.flush().await
    }
}
