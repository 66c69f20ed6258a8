//! Replies, whole or as they arrive.

use std::fmt;

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, Response, StatusCode, Version};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::Value;

use crate::{Error, soon};

#[derive(Clone)]
pub struct Reply {
    pub status: StatusCode,
    pub version: Version,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    /// Panics, showing the reply, unless it has this status.
    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{self:?}");
        self
    }

    /// Panics unless this is a Kubernetes `Status` with this code. Returns its message.
    #[track_caller]
    pub fn expect_status_object(&self, code: u16) -> String {
        assert_eq!(self.status, code, "{self:?}");
        let status = self.json();
        assert!(status["kind"] == "Status" && status["code"] == code, "not a Status of code {code}: {self:?}");
        status["message"].as_str().unwrap_or_default().to_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_slice(&self.body) {
            Ok(value) => value,
            Err(error) => panic!("not JSON ({error}): {self:?}"),
        }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The first header of this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().expect("an ASCII header"))
    }

    /// The identity in the answer to a SelfSubjectReview, or the status code of the refusal.
    pub fn user_info(&self) -> Result<Value, u16> {
        match self.status {
            StatusCode::CREATED => Ok(self.json()["status"]["userInfo"].take()),
            refusal => Err(refusal.as_u16()),
        }
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = String::from_utf8_lossy(&self.body[..self.body.len().min(1000)]);
        write!(f, "{} {:?} {start}", self.status, self.headers)
    }
}

/// A reply whose body is still arriving. Dropping it cancels the request.
#[derive(Debug)]
pub struct Streaming {
    pub status: StatusCode,
    pub version: Version,
    pub headers: HeaderMap,
    body: Incoming,
    unread: BytesMut,
}

impl Streaming {
    pub(super) fn new(response: Response<Incoming>) -> Self {
        let (head, body) = response.into_parts();
        Self { status: head.status, version: head.version, headers: head.headers, body, unread: BytesMut::new() }
    }

    /// The next event of a JSON watch.
    pub async fn event(&mut self) -> Value {
        let line = self.line().await.expect("an event, but the watch ended");
        serde_json::from_str(&line).unwrap_or_else(|error| panic!("not JSON ({error}): {line}"))
    }

    /// The next line without its newline, or `None` at a clean end.
    pub async fn line(&mut self) -> Option<String> {
        soon("next line", self.try_line()).await.expect("an unbroken body")
    }

    /// The next bytes, or `None` at a clean end.
    pub async fn chunk(&mut self) -> Option<Bytes> {
        soon("next chunk", self.try_chunk()).await.expect("an unbroken body")
    }

    pub async fn try_line(&mut self) -> Result<Option<String>, Error> {
        let mut searched = 0;
        loop {
            if let Some(offset) = self.unread[searched..].iter().position(|&byte| byte == b'\n') {
                let line = self.unread.split_to(searched + offset + 1);
                return Ok(Some(str::from_utf8(&line[..line.len() - 1])?.to_owned()));
            }
            searched = self.unread.len();
            match self.receive().await? {
                Some(data) => self.unread.extend_from_slice(&data),
                None if self.unread.is_empty() => return Ok(None),
                None => return Ok(Some(String::from_utf8(self.unread.split().into())?)),
            }
        }
    }

    pub async fn try_chunk(&mut self) -> Result<Option<Bytes>, Error> {
        if self.unread.is_empty() { self.receive().await } else { Ok(Some(self.unread.split().freeze())) }
    }

    /// Reads what is left. A body that is cut short is an error.
    pub async fn try_collect(mut self) -> Result<Reply, Error> {
        while let Some(data) = self.receive().await? {
            self.unread.extend_from_slice(&data);
        }
        Ok(Reply { status: self.status, version: self.version, headers: self.headers, body: self.unread.freeze() })
    }

    async fn receive(&mut self) -> Result<Option<Bytes>, Error> {
        while let Some(frame) = self.body.frame().await {
            if let Ok(data) = frame?.into_data()
                && !data.is_empty()
            {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }
}
