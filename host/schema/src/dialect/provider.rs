//! The list of dialects, one for each form in which a provider takes tools.

/// A provider's way of describing tools. In a strict one, the provider holds the model to the schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dialect {
    /// MCP's `tools/list`.
    Mcp,
    /// Anthropic Messages.
    Anthropic,
    /// Anthropic Messages, with strict tool use.
    AnthropicStrict,
    /// OpenAI Chat Completions, and the servers that imitate it.
    OpenAi,
    /// OpenAI Chat Completions, in strict mode.
    OpenAiStrict,
    /// OpenAI Responses.
    OpenAiResponses,
    /// OpenAI Responses, in strict mode.
    OpenAiResponsesStrict,
    /// Gemini's `generateContent`.
    Gemini,
}
