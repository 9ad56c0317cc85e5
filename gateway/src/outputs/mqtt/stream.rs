//! A TCP stream that acknowledges what it has read before it waits for more.
//!
//! Mosquitto by default holds each small packet back until the one before it is acknowledged. After
//! the last message of a page we have nothing to send, and the system would wait 40 ms to do that.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use rumqttc::{NetworkOptions, default_socket_connect};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

pub(super) struct PromptStream {
    stream: TcpStream,
    /// Nothing has been written since the last read, which would have carried the acknowledgement.
    owes_acknowledgement: bool,
}

impl PromptStream {
    pub(super) async fn connect(host: String, options: NetworkOptions) -> io::Result<Self> {
        let stream = default_socket_connect(host, options).await?;
        Ok(Self { stream, owes_acknowledgement: false })
    }
}

impl AsyncRead for PromptStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        if std::mem::replace(&mut self.owes_acknowledgement, read.is_ready()) && read.is_pending() {
            // If this fails, the stream is only slower.
            #[cfg(target_os = "linux")]
            let _ = self.stream.set_quickack(true).and(self.stream.set_quickack(false));
        }
        read
    }
}

impl AsyncWrite for PromptStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.owes_acknowledgement = false;
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
