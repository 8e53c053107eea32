//! Asking the client's user about a call that an ask rule matches.

use std::collections::VecDeque;
use std::sync::Mutex;

use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequestParams, ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction,
    ElicitationSchema, InputRequest, InputRequiredResult,
};
use rmcp::service::RequestContext;

use super::call::Halt;
use super::lock;
use crate::outcome::new_id;
use crate::{Error, ErrorKind};

const KEY: &str = "approve";
const MOST_OPEN: usize = 64;

/// From protocol 2026-07-28, a server returns its question, and the client calls again with the
/// answer. These are the questions that are out, each with a digest of its call.
#[derive(Default)]
pub(super) struct Approvals {
    open: Mutex<VecDeque<(String, u64)>>,
    digests: std::hash::RandomState,
}

impl Approvals {
    /// Returns only if the user said yes. `reason` names the rule, and `detail` shows the call.
    pub async fn obtain(
        &self,
        request: &CallToolRequestParams,
        context: &RequestContext<RoleServer>,
        reason: &str,
        detail: &str,
    ) -> Result<(), Halt> {
        let refused = |why: &str| Error::new(ErrorKind::Denied, format!("{reason}, and {why}"));
        let elicitation = context.client_capabilities().and_then(|client| client.elicitation);
        if !elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none()) {
            return Err(refused("this MCP client cannot ask its user")
                .with_help("ask the user to do this themselves, or to change the rule")
                .into());
        }
        let question = question(reason, detail)?;
        let answer = if context.protocol_version().is_none_or(|version| version.has_initialize()) {
            let answer = context.ct.run_until_cancelled(context.peer.create_elicitation(question));
            answer.await.and_then(Result::ok)
        } else {
            self.answer_in(request, question)?
        };
        match answer {
            Some(ElicitResult { action: ElicitationAction::Accept, content, .. })
                if content
                    .as_ref()
                    .and_then(|form| form.get(KEY))
                    .is_none_or(|yes| yes == true) =>
            {
                Ok(())
            }
            Some(_) => Err(refused("the user did not approve").into()),
            None => Err(refused("the question got no answer").into()),
        }
    }

    /// An answer counts once, and only for the very call that was asked about.
    fn answer_in(
        &self,
        request: &CallToolRequestParams,
        question: ElicitRequestParams,
    ) -> Result<Option<ElicitResult>, Halt> {
        use std::hash::BuildHasher;
        let digest = self.digests.hash_one((&request.name, &request.arguments));
        let mut open = lock(&self.open);
        let state = request.request_state.as_ref();
        if let Some(at) = open.iter().position(|(id, call)| Some(id) == state && *call == digest) {
            open.remove(at);
            let answer = request.input_responses.as_ref().and_then(|answers| answers.get(KEY));
            return Ok(answer.and_then(|answer| serde_json::from_value(answer.clone()).ok()));
        }
        if open.len() == MOST_OPEN {
            open.pop_front();
        }
        let id = new_id();
        open.push_back((id.clone(), digest));
        let requests = [(KEY.to_owned(), InputRequest::Elicitation(ElicitRequest::new(question)))];
        Err(Halt::Question(Box::new(InputRequiredResult::new(Some(requests.into()), Some(id)))))
    }
}

fn question(reason: &str, detail: &str) -> Result<ElicitRequestParams, Error> {
    const SHOWN: usize = 4000;
    let cut = match detail.chars().count().checked_sub(SHOWN) {
        Some(left @ 1..) => format!("\n[{left} more characters are not shown]"),
        _ => String::new(),
    };
    let message = format!("fumehood: {reason}. Allow this call?\n\n{detail:.SHOWN$}{cut}");
    let form =
        ElicitationSchema::builder().required_bool_with(KEY, |field| field.title("Allow it"));
    Ok(ElicitRequestParams::FormElicitationParams {
        meta: None,
        message: crate::text::printable(&message).into_owned(),
        requested_schema: form.build().map_err(|cause| Error::invalid(cause.to_string()))?,
    })
}
