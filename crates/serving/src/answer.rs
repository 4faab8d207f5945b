//! Bodies on their way out, in memory that does not depend on how slowly the client reads.

use std::future::poll_fn;
use std::io;
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use http::{HeaderValue, header};
use tokio::sync::Semaphore;

use model::refusal::{Refusal, Result};
use model::simple::gzip;
use services::app::App;
use store::blobs::{Content, Piece, Pieces, Scratch};
use store::budget::{Lane, Share, blocking, holding, run_in_background};

use super::connection::Connection;
use super::file_body::FileBody;
use super::peer::Sender;
use super::sendfile::Handover;
use super::{Response, SharedApp};

/// Marks a response whose body is ready to be sent.
#[derive(Clone)]
struct Packed;

pub fn content_body(
    app: &App,
    connection: &Connection,
    content: &Content,
    range: Range<u64>,
) -> Result<Body> {
    Ok(match content {
        Content::Memory(bytes) => bytes.slice(range.start as usize..range.end as usize).into(),
        Content::File(file) => {
            let body = FileBody::new(
                file.open()?,
                range,
                connection.handover.clone(),
                app.budget.buffers.clone(),
            );
            Body::new(body.of_scratch(file.clone()))
        }
    })
}

pub fn packed_json(app: &App, connection: &Connection, content: &Content) -> Result<Response> {
    let mut response = Response::new(content_body(app, connection, content, 0..content.size())?);
    response.headers_mut().insert(
        header::CONTENT_TYPE,
        HeaderValue::from_static("application/json"),
    );
    response.extensions_mut().insert(Packed);
    Ok(response)
}

/// A body that takes each piece only when the one before it has been sent. A client that stalls then holds little.
struct Sending {
    pieces: Pieces,
    /// What sends the stretches of the pieces' file.
    file: Option<FileBody>,
    handover: Option<Arc<Handover>>,
    buffers: Share,
    one_at_a_time: Arc<Semaphore>,
}

impl Sending {
    async fn next_chunk(&mut self) -> io::Result<Option<Bytes>> {
        loop {
            if let Some(file) = &mut self.file
                && let Some(frame) = poll_fn(|cx| Pin::new(&mut *file).poll_frame(cx)).await
            {
                return Ok(frame?.into_data().ok());
            }
            let turn = self.one_at_a_time.clone().acquire_owned().await;
            match (self.pieces.try_next().await?, &mut self.file) {
                (None, _) => return Ok(None),
                (Some(Piece::Bytes(chunk)), _) => return Ok(Some(holding(chunk, turn))),
                (Some(Piece::Stretch(_, range)), Some(file)) => file.go_on_with(range),
                (Some(Piece::Stretch(file, range)), None) => {
                    self.file = Some(FileBody::new(
                        file,
                        range,
                        self.handover.take(),
                        self.buffers.clone(),
                    ));
                }
            }
        }
    }
}

/// A body of bytes that are still coming. `has_length` says whether the response does, since `sendfile` needs that.
pub fn pieces_body(app: &App, connection: &Connection, pieces: Pieces, has_length: bool) -> Body {
    let sending = Sending {
        pieces,
        file: None,
        handover: connection.handover.clone().filter(|_| has_length),
        buffers: app.budget.buffers.clone(),
        one_at_a_time: Arc::new(Semaphore::new(1)),
    };
    let next = async |mut sending: Sending| {
        io::Result::Ok(sending.next_chunk().await?.map(|chunk| (chunk, sending)))
    };
    Body::from_stream(futures_util::stream::try_unfold(sending, next).boxed())
}

/// Compresses a response that was made in memory, and moves a large one to a file.
pub async fn pack(app: &App, sender: &Sender, response: Response) -> Result<Response> {
    let size = response.body().size_hint().exact().unwrap_or(0) as usize;
    if size == 0 || response.extensions().get::<Packed>().is_some() {
        return Ok(response);
    }
    let (mut head, body) = response.into_parts();
    let bytes = axum::body::to_bytes(body, size)
        .await
        .map_err(Refusal::internal)?;
    let scratch = app.index.scratch.clone();
    let takes_gzip = sender.takes_gzip;
    let keep = move || {
        if takes_gzip && let Some(gzipped) = gzip(&bytes)? {
            return Ok((scratch.keep(&gzipped)?, true));
        }
        Ok((scratch.keep(&bytes)?, false))
    };
    let (content, is_gzipped) = if Scratch::is_for_a_file(size) {
        blocking(keep).await?
    } else {
        keep()?
    };
    head.headers
        .insert(header::CONTENT_LENGTH, content.size().into());
    head.headers
        .append(header::VARY, HeaderValue::from_static("accept-encoding"));
    if is_gzipped {
        head.headers
            .insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    head.extensions.insert(Packed);
    Ok(Response::from_parts(
        head,
        content_body(app, &sender.connection, &content, 0..content.size())?,
    ))
}

/// Makes a response in the background, when its sender's turn in `lane` has come.
pub async fn answer_in_background(
    app: &SharedApp,
    lane: &Lane,
    sender: Sender,
    answer: impl Future<Output = Response> + Send + 'static,
) -> Result<Response> {
    let permit = lane.enter(sender.caller.actor()).await?;
    let app = app.clone();
    run_in_background(
        permit,
        async move { pack(&app, &sender, answer.await).await },
    )
    .await
}
