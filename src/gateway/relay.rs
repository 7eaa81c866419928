//! Copies bytes both ways between two sockets.
//!
//! tokio's own copy keeps two buffers for each connection, which are either too small for speed or too large for tens of
//! thousands of idle watches. Here each thread has one, and a connection keeps only what its receiver has not taken yet.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::time::timeout;

const CHUNK: usize = 64 << 10;
/// How long a client gets to close its side, after the server has.
const LINGER: Duration = Duration::from_secs(5);

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; CHUNK]);
}

pub async fn both_ways(client: &mut TcpStream, server: &mut TcpStream) -> io::Result<()> {
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let (mut up, mut down) = (pin!(one_way(from_client, to_server)), pin!(one_way(from_server, to_client)));
    tokio::select! {
        ended = &mut up => match ended {
            // The server has gone, but its last words may still be on their way.
            Err(Failed::Writing(_)) => timeout(LINGER, down).await?,
            ended => ended.and(Ok(down)).map_err(io::Error::from)?.await,
        },
        ended = &mut down => timeout(LINGER, ended.and(Ok(up))?).await?,
    }
    .map_err(io::Error::from)
}

enum Failed {
    Reading(io::Error),
    Writing(io::Error),
}

impl From<Failed> for io::Error {
    fn from((Failed::Reading(error) | Failed::Writing(error)): Failed) -> Self {
        error
    }
}

async fn one_way(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> Result<(), Failed> {
    while let Some(left) = poll_fn(|cx| pass_on(cx, &mut from, &to)).await? {
        to.write_all(&left).await.map_err(Failed::Writing)?;
    }
    to.shutdown().await.map_err(Failed::Writing)
}

/// Passes on one chunk, and returns what did not fit. `None` at the end of the stream.
fn pass_on(cx: &mut Context<'_>, from: &mut ReadHalf<'_>, to: &WriteHalf<'_>) -> Poll<Result<Option<Vec<u8>>, Failed>> {
    BUFFER.with_borrow_mut(|buffer| {
        let mut chunk = ReadBuf::new(buffer);
        ready!(Pin::new(from).poll_read(cx, &mut chunk)).map_err(Failed::Reading)?;
        let written = match chunk.filled() {
            [] => return Poll::Ready(Ok(None)),
            bytes => to.try_write(bytes),
        };
        let written = written.or_else(|error| (error.kind() == io::ErrorKind::WouldBlock).then_some(0).ok_or(error));
        Poll::Ready(Ok(Some(chunk.filled()[written.map_err(Failed::Writing)?..].to_vec())))
    })
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn more_than_the_sockets_hold_arrives_whole_and_each_side_ends_by_itself() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let pair = async || {
            (TcpStream::connect(listener.local_addr().unwrap()).await.unwrap(), listener.accept().await.unwrap().0)
        };
        let ((mut client, mut front), (mut back, mut server)) = (pair().await, pair().await);
        let sent = Vec::from_iter((0..4_000_000_u32).flat_map(u32::to_be_bytes));
        let ask = async {
            client.write_all(&sent).await?;
            client.shutdown().await?;
            let mut answer = Vec::new();
            client.read_to_end(&mut answer).await.map(|_| answer)
        };
        let echo = async {
            let mut request = Vec::new();
            server.read_to_end(&mut request).await?;
            server.write_all(&request).await?;
            server.shutdown().await
        };
        let (answer, (), ()) = tokio::try_join!(ask, echo, both_ways(&mut front, &mut back)).unwrap();
        assert!(answer == sent);
    }
}
