//! What all calls share, and the way from a request to its tool.

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::approval::Approvals;
use super::background::Handles;
use super::call::{Call, Halt};
use super::ceiling::Ceiling;
use super::report::Reply;
use super::session::Session;
use super::{
    Options, background, batch, doctor, execute, index, purge, schema, search, stats, tools,
};
use crate::caller::Caller;
use crate::{Error, Outcome, Policy, Result, text};

pub(super) struct Server {
    pub ceiling: Ceiling,
    pub session: Session,
    pub approvals: Approvals,
    pub handles: Handles,
    /// One for each run that may go on in the foreground.
    pub slots: Arc<Semaphore>,
    pub jobs: usize,
    pub inline_output: usize,
    /// Cancelled when the connection ends.
    pub ending: CancellationToken,
    tools: Vec<Tool>,
}

impl Server {
    pub fn new(policy: Policy, options: Options, ending: CancellationToken) -> Result<Self> {
        let caller = Caller::current();
        let ceiling = Ceiling::new(policy, options.reads_claude_settings, &caller)?;
        Ok(Self {
            session: Session::new(options.session, &ceiling, caller)?,
            tools: tools::list(&ceiling),
            ceiling,
            approvals: Approvals::default(),
            handles: Handles::default(),
            slots: Arc::new(Semaphore::new(options.jobs)),
            jobs: options.jobs,
            inline_output: options.inline_output,
            ending,
        })
    }
}

pub(super) struct Handler(pub Arc<Server>);

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("fumehood", env!("CARGO_PKG_VERSION")))
            .with_instructions(format!("{} {}", tools::INSTRUCTIONS, tools::terms(&self.0.ceiling)))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.0.tools.clone()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tools = &self.0.tools;
        let call = &Call::new(Arc::clone(&self.0), request, context);
        let name = &*call.request.name;
        let unknown = || {
            let known: Vec<_> = tools.iter().map(|tool| &*tool.name).collect();
            let error = text::unknown_name("tool", &format!("{name:.40}"), &known);
            ErrorData::invalid_params(error.with_help_line(), None)
        };
        let tool = tools.iter().find(|tool| tool.name == name).ok_or_else(unknown)?;
        let result = match name {
            "execute" => reply(call, tool, |it| execute::execute(call, it)).await,
            "execute_file" => reply(call, tool, |it| execute::execute_file(call, it)).await,
            "batch_execute" => reply(call, tool, |it| batch::batch_execute(call, it)).await,
            "background" => reply(call, tool, |it| background::background(call, it)).await,
            "index" => reply(call, tool, |it| index::index(call, it)).await,
            "search" => reply(call, tool, |it| search::search(call, it)).await,
            "stats" => reply(call, tool, |it| stats::stats(call, it)).await,
            "doctor" => reply(call, tool, |it| doctor::doctor(call, it)).await,
            "purge" => reply(call, tool, |it| purge::purge(call, it)).await,
            _ => return Err(unknown()),
        };
        Ok(match result {
            Ok(result) => result.into(),
            Err(Halt::Question(question)) => (*question).into(),
            Err(Halt::Failed(error)) => failure(call, error).into(),
        })
    }
}

async fn reply<A: DeserializeOwned, R: Reply, F: Future<Output = Result<R, Halt>>>(
    call: &Call,
    tool: &Tool,
    work: impl FnOnce(A) -> F,
) -> Result<CallToolResult, Halt> {
    let arguments = call.request.arguments.clone().unwrap_or_default();
    let reply = work(schema::parse(arguments, &tool.input_schema)?).await?;
    let mut json =
        serde_json::to_value(&reply).map_err(|cause| Error::io("write the reply", cause))?;
    json.as_object_mut().map(|fields| fields.insert("schema".into(), 1.into()));
    let mut result =
        CallToolResult::success(vec![ContentBlock::text(reply.to_string().trim_end())]);
    (result.structured_content, result.is_error) = (Some(json), Some(reply.is_error()));
    Ok(result)
}

/// An error of the tool and not of the protocol, so that the model reads it and can mend the call.
fn failure(call: &Call, error: Error) -> CallToolResult {
    let mut result = CallToolResult::error(vec![ContentBlock::text(error.with_help_line())]);
    // Some clients hold even an error against the tool's schema, which this fits for these two.
    if matches!(&*call.request.name, "execute" | "execute_file") {
        let refused = Outcome::refused(call.server.ceiling.mode, error);
        result.structured_content = serde_json::to_value(refused).ok().map(|mut json| {
            json["stored"] = false.into();
            json
        });
    }
    result
}
