//! Creates an account and its Secret, or neither.
//!
//! The account comes first, since the token controller deletes a Secret that has none. It lists the Secret from the
//! start, so the caller needs no right to change it.

use std::time::Duration;

use bytes::Bytes;
use http::header::ACCEPT_ENCODING;
use http::{Method, Response, StatusCode};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::name;
use super::write::{Write, list_secret, message};
use crate::api::route::Resource;
use crate::body::ReplyBody;
use crate::codec::json;
use crate::compat::removed_apis::fields::Fields;
use crate::compat::removed_apis::request;
use crate::compat::removed_apis::serve::exchange::{Error, Exchange, JSON, Outcome, format_of};
use crate::compat::removed_apis::serve::stored;
use crate::compat::removed_apis::serve::target::path_of;
use crate::compat::removed_apis::status_error::StatusError;

/// How long a reply waits for the token controller.
const TOKEN_PATIENCE: Duration = Duration::from_secs(3);
const TOKEN_POLL_INTERVAL: Duration = Duration::from_millis(50);

struct Names<'a> {
    account: Resource<'a>,
    secret: Resource<'a>,
}

pub async fn send(exchange: &mut Exchange<'_>, resource: Resource<'_>, write: &Write) -> Outcome {
    let is_dry_run = exchange.parameter("dryRun").is_some();
    let (account, secret) = name_both(exchange, resource, write, is_dry_run)?;
    let names = Names {
        account: Resource { name: Some(&account), ..resource },
        secret: Resource { plural: "secrets", name: Some(&secret), ..resource },
    };

    let rehearsal = create_secret(exchange, &names, None, "?dryRun=All").await?;
    // A webhook that may have side effects refuses every dry run, which says nothing about the real one.
    if !rehearsal.status().is_success() && !stored::cause(&rehearsal).contains("does not support dry run") {
        return refuse(exchange, &rehearsal).await;
    }
    exchange.request.headers.remove(ACCEPT_ENCODING);
    let response = exchange.send().await?;
    if is_dry_run || !response.status().is_success() {
        return Ok(response);
    }

    let response = exchange.gather(response).await?;
    // A reply in another view, such as a Table, has no UID. The token controller adds that to the Secret too.
    let uid = request::parse(response.body(), format_of(&response), message())
        .ok()
        .and_then(|account| Some(account.at("metadata.uid").as_str()?.to_owned()));
    let failure = match create_secret(exchange, &names, uid.as_deref(), "").await {
        Ok(created) if created.status().is_success() => {
            await_token(exchange, names.secret).await;
            return Ok(response.map(ReplyBody::whole));
        }
        failure => failure,
    };
    // An apply that was answered with a 200 has met someone else's account.
    let is_undone = match uid.filter(|_| response.status() == StatusCode::CREATED) {
        Some(uid) => delete(exchange, names.account, &uid).await,
        None => false,
    };
    let failure = failure?;
    Err(if is_undone { not_created(&failure) } else { stored::in_part("its token Secret was not", &failure) }.into())
}

/// Returns the names of the account and of its Secret, and puts them into the request.
fn name_both(
    exchange: &mut Exchange<'_>,
    resource: Resource<'_>,
    write: &Write,
    is_dry_run: bool,
) -> Outcome<(String, String)> {
    let _parsed = exchange.room_to_parse([&write.body[..]])?;
    let mut object = write.parse()?;
    let prefix = object.text("metadata.generateName");
    if resource.name.is_none() && !prefix.is_empty() {
        object.put_default("metadata.name", name::generate(prefix));
    }
    let account = resource.name.unwrap_or(object.text("metadata.name")).to_owned();
    let secret = name::for_token_of(&account);
    if !is_dry_run {
        list_secret(&mut object, &secret);
    }
    write.replace(exchange, &object);
    Ok((account, secret))
}

async fn create_secret(
    exchange: &Exchange<'_>,
    names: &Names<'_>,
    uid: Option<&str>,
    query: &str,
) -> Outcome<Response<Bytes>> {
    let mut secret = json!({"metadata": {"name": names.secret.name}, "type": "kubernetes.io/service-account-token"});
    secret.annotate("kubernetes.io/service-account.name", names.account.name.unwrap_or_default());
    if let Some(uid) = uid {
        secret.annotate("kubernetes.io/service-account.uid", uid);
    }
    let path = path_of(Resource { name: None, ..names.secret }) + query;
    exchange.ask(Method::POST, path, Some((JSON, secret.to_string().into()))).await
}

/// The account's own refusal comes first, since clients rely on one such as `AlreadyExists`.
async fn refuse(exchange: &mut Exchange<'_>, failure: &Response<Bytes>) -> Outcome {
    exchange.add_parameter("dryRun=All")?;
    let response = exchange.send().await?;
    if response.status().is_success() { Err(Error::Status(not_created(failure))) } else { Ok(response) }
}

fn not_created(failure: &Response<Bytes>) -> StatusError {
    // The Secret's own 404 or 409 would be taken for the account's.
    let code = match failure.status() {
        StatusCode::TOO_MANY_REQUESTS => StatusCode::TOO_MANY_REQUESTS,
        code if code.is_client_error() => StatusCode::FORBIDDEN,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    let message = format!(
        "the service account was not created, since under --emulated-version it needs a token Secret, which you must be \
         able to create; the API server answered {}{}",
        failure.status(),
        stored::cause(failure),
    );
    StatusError::new(code, message)
}

/// Whether the account is gone. A finalizer keeps it, and the reply is a success all the same.
async fn delete(exchange: &Exchange<'_>, account: Resource<'_>, uid: &str) -> bool {
    let options = json!({"preconditions": {"uid": uid}}).to_string();
    let response = exchange.ask(Method::DELETE, path_of(account), Some((JSON, options.into()))).await;
    let is_gone = |account: Value| account.list("metadata.finalizers").is_empty();
    response.is_ok_and(|response| {
        response.status().is_success() && json::value::parse_stored(response.body()).is_ok_and(is_gone)
    })
}

/// Old clients read the token as soon as its Secret is listed. One that may not read it has nothing to wait for.
async fn await_token(exchange: &mut Exchange<'_>, secret: Resource<'_>) {
    let deadline = Instant::now() + TOKEN_PATIENCE;
    let is_empty = |secret: Value| secret.text("data.token").is_empty();
    while let Ok(response) = exchange.get(path_of(secret)).await
        && response.status() == StatusCode::OK
        && json::value::parse_stored(response.body()).is_ok_and(is_empty)
    {
        if Instant::now() >= deadline {
            return exchange
                .warnings
                .push("the controller manager has not yet filled the account's token Secret".into());
        }
        sleep(TOKEN_POLL_INTERVAL).await;
    }
}
