# What does not apply to toolcell under MCP 2025-11-25, and why. `scenario:check` excuses that check alone.
server:
  - completion-complete # It offers no completion.
  - prompts-list # It offers no prompts.
  - prompts-get-simple # It offers no prompts.
  - prompts-get-with-args # It offers no prompts.
  - prompts-get-embedded-resource # It offers no prompts.
  - prompts-get-with-image # It offers no prompts.
  - resources-list # It offers no resources.
  - resources-read-text # It offers no resources.
  - resources-read-binary # It offers no resources.
  - resources-templates-read # It offers no resources.
  - resources-subscribe # It offers no resources.
  - resources-unsubscribe # It offers no resources.
  - tools-call-sampling # A tool cannot ask for sampling.
  - tools-call-elicitation # A tool cannot ask questions of its own.
  - elicitation-sep1034-defaults # A tool cannot ask questions of its own.
  - elicitation-sep1330-enums # A tool cannot ask questions of its own.
