//! The last step before a request is sent: no audited one goes on unless its events can be written.

use std::sync::Arc;

use super::failure::Failure;
use super::record::Record;
use super::streams::OpenStream;
use crate::access::audit::{Entry, confirms_token};
use crate::api::headers::AUDIT_ID;
use crate::api::identity::IMPERSONATE_USER;
use crate::authn::Admitted;
use crate::clusters::Cluster;
use crate::limits::Consumer;
use crate::upstream::{OnBehalfOf, Outbound};

/// Gives the request the proxy's own `Audit-ID`, in place of any that the client chose.
pub async fn admit(
    record: &mut Record<'_>,
    cluster: &Cluster,
    admitted: &Admitted,
    request: &mut Outbound,
    stream: Option<&mut OpenStream>,
    consumer: &Arc<Consumer>,
) -> Result<(), Failure> {
    let Some(entry) = &mut record.audit else {
        request.headers.remove(AUDIT_ID);
        return Ok(());
    };
    // The reply can't be waited for to learn who wrote, since the client may leave before it.
    if entry.may_take_effect(request) && Box::pin(upstream_takes_token(cluster, admitted)).await {
        entry.confirm();
    }
    if let Err(failure) = prepare(entry, request).await {
        let is_exempt = matches!(failure, Failure::Unaudited)
            && !request.headers.contains_key(IMPERSONATE_USER)
            && Box::pin(proves_to_be_service_account(cluster, admitted)).await;
        if !is_exempt {
            return Err(failure);
        }
        record.audit = None;
        request.headers.remove(AUDIT_ID);
        return Ok(());
    }
    request.headers.insert(AUDIT_ID, entry.id().clone());
    if let Some(stream) = stream {
        stream.audit = Some(entry.open_stream(consumer));
    }
    Ok(())
}

async fn prepare(entry: &mut Entry<'_>, request: &mut Outbound) -> Result<(), Failure> {
    entry.take_place()?;
    if entry.may_take_effect(request) {
        Box::pin(entry.read_request(request)).await?;
        Box::pin(entry.announce()).await?;
    }
    Ok(())
}

/// Only the upstream can confirm a passed-through token, and it would never see one whose requests are all refused.
async fn proves_to_be_service_account(cluster: &Cluster, admitted: &Admitted) -> bool {
    admitted.identity().is_some_and(|claimed| claimed.as_service_account().is_some())
        && upstream_takes_token(cluster, admitted).await
}

/// False where no token is passed through.
async fn upstream_takes_token(cluster: &Cluster, admitted: &Admitted) -> bool {
    let Admitted::Forwarded(forwarded) = admitted else { return false };
    if forwarded.was_accepted() {
        return true;
    }
    let Ok(reply) = cluster.upstream.send(Outbound::get("/api"), OnBehalfOf::Bearer(&forwarded.token)).await else {
        return false;
    };
    forwarded.observe(reply.status());
    confirms_token(reply.status())
}
