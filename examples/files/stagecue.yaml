# The reference filesystem MCP server, with a process and a folder for each rollout. Run it with `npm run example:files`.
servers:
  files:
    command: [mcp-server-filesystem, "{dir}"]
    transport: stdio
    perRollout: { copy: ./shared-drive, pool: 4 }
    state: { files: . }

triggers:
  # The agent's answer has been read by now, so it shows the file from before this edit.
  - id: colleague-moves-meeting
    when: { type: action, tool: read_text_file }
    barrier: { at: provoking_call }
    actions:
      - type: tool
        tool: edit_file
        args: { path: meeting.md, edits: [{ oldText: "Room: 12", newText: "Room: 40" }] }
