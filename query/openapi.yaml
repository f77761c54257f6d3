openapi: 3.0.3
info:
  title: wfarchive
  version: "1"
  description: >
    Message history for Wildfire IM, and the operators' routes. Every reply carries an X-Request-ID header.
    The auditors' routes and /api/whoami are described at /api/openapi-audit.json.
  license: { name: Apache-2.0 }
paths:
  /api/messages/fetch:
    post:
      operationId: fetchMessages
      summary: A page of the caller's messages
      security: [{ authCode: [] }]
      requestBody: { $ref: "#/components/requestBodies/Fetch" }
      responses:
        "200": { $ref: "#/components/responses/Messages" }
        default: { $ref: "#/components/responses/Error" }
  /api/messages/search:
    post:
      operationId: searchMessages
      summary: A page of the caller's messages that hold a keyword
      security: [{ authCode: [] }]
      requestBody: { $ref: "#/components/requestBodies/Search" }
      responses:
        "200": { $ref: "#/components/responses/Messages" }
        default: { $ref: "#/components/responses/Error" }
  /api/group-messages/fetch:
    post:
      operationId: fetchGroupMessages
      summary: A page of the group convTarget, for a current member
      security: [{ authCode: [] }]
      requestBody: { $ref: "#/components/requestBodies/Fetch" }
      responses:
        "200": { $ref: "#/components/responses/GroupMessages" }
        default: { $ref: "#/components/responses/Error" }
  /api/group-messages/search:
    post:
      operationId: searchGroupMessages
      summary: A search in the group convTarget, for a current member
      security: [{ authCode: [] }]
      requestBody: { $ref: "#/components/requestBodies/Search" }
      responses:
        "200": { $ref: "#/components/responses/GroupMessages" }
        default: { $ref: "#/components/responses/Error" }
  /api/conversations/list:
    post:
      operationId: listConversations
      summary: The caller's conversations, most recently active first
      security: [{ authCode: [] }]
      requestBody:
        required: true
        content: { application/json: { schema: { $ref: "#/components/schemas/ListRequest" } } }
      responses:
        "200":
          description: A page of conversations
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Success"
                  - properties: { data: { $ref: "#/components/schemas/ConversationPage" } }
        default: { $ref: "#/components/responses/Error" }
  /api/files/user/{token}/{name}:
    get:
      operationId: getFile
      summary: A file, by a link from a reply, for about an hour and while the message is shown
      parameters:
        - { name: token, in: path, required: true, schema: { type: string } }
        - { name: name, in: path, required: true, schema: { type: string } }
        - { name: Range, in: header, schema: { type: string, example: bytes=0-1023 } }
      responses:
        "200": { description: The file }
        "206": { description: One range of it }
        default: { $ref: "#/components/responses/Error" }
  /api/health/ping:
    get:
      operationId: ping
      summary: The cheapest probe
      responses:
        "200":
          description: The node answers
          content: { text/plain: { schema: { type: string, enum: [pong] } } }
  /api/health/live:
    get:
      operationId: live
      summary: Whether the process runs
      responses:
        "200":
          description: It does
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [alive, timestamp]
                properties:
                  alive: { type: boolean }
                  timestamp: { $ref: "#/components/schemas/Time" }
  /api/health/ready:
    get:
      operationId: ready
      summary: Whether this node can serve
      responses:
        "200": { $ref: "#/components/responses/Ready" }
        "503": { $ref: "#/components/responses/Ready" }
  /api/health/check:
    get:
      operationId: check
      summary: The state of the node and of ClickHouse
      responses:
        "200": { $ref: "#/components/responses/Health" }
        "503": { $ref: "#/components/responses/Health" }
  /api/health/detail:
    get:
      operationId: detail
      summary: As check, with reasons and the stages of this process
      responses:
        "200": { $ref: "#/components/responses/Health" }
        "503": { $ref: "#/components/responses/Health" }
  /api/admin/status:
    get:
      operationId: status
      summary: Counters, lag and missing bodies
      security: [{ adminToken: [] }]
      responses:
        "200":
          description: The status
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Success"
                  - properties: { data: { $ref: "#/components/schemas/Status" } }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/running:
    get:
      operationId: running
      summary: Whether a stage of this process is active
      security: [{ adminToken: [] }]
      responses:
        "200":
          description: The answer
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Success"
                  - properties: { data: { type: object, required: [running], properties: { running: { type: boolean } } } }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/progress:
    get:
      operationId: progress
      summary: The sink's position in each partition
      security: [{ adminToken: [] }]
      responses:
        "200":
          description: The positions
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Success"
                  - properties: { data: { $ref: "#/components/schemas/Progress" } }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/deployment:
    get:
      operationId: deployment
      summary: Which archive this node serves, and which stages it runs
      security: [{ adminToken: [] }]
      responses:
        "200":
          description: The node
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Success"
                  - properties: { data: { $ref: "#/components/schemas/Deployment" } }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/pipeline:
    get:
      operationId: pipeline
      tags: [console]
      summary: The state of the whole pipeline, as the console shows it
      security: [{ adminToken: [] }]
      responses:
        "200": { $ref: "#/components/responses/Pipeline" }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/dead-letters:
    get:
      operationId: listDeadLetters
      tags: [console]
      summary: The newest 200 records that could not be stored, without their content
      security: [{ adminToken: [] }]
      responses:
        "200": { $ref: "#/components/responses/DeadLetters" }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/dead-letters/retry:
    post:
      operationId: retryDeadLetters
      tags: [console]
      summary: Store the dead letters that now can be
      security: [{ adminToken: [] }]
      requestBody: { $ref: "#/components/requestBodies/Retry" }
      responses:
        "200": { $ref: "#/components/responses/Retried" }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/dead-letters/drop:
    post:
      operationId: dropDeadLetters
      tags: [console]
      summary: Remove dead letters for good
      security: [{ adminToken: [] }]
      requestBody: { $ref: "#/components/requestBodies/Letters" }
      responses:
        "200": { $ref: "#/components/responses/Letters" }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/seals:
    get:
      operationId: seals
      tags: [console]
      summary: The public key, and how far the archive is sealed and checked
      security: [{ adminToken: [] }]
      responses:
        "200": { $ref: "#/components/responses/Seals" }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/tasks:
    get:
      operationId: listTasks
      tags: [tasks]
      summary: The last task of each kind, whichever node ran it, and what this node lacks to start one
      security: [{ adminToken: [] }]
      responses:
        "200": { $ref: "#/components/responses/Tasks" }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/tasks/verify:
    post:
      operationId: startVerify
      tags: [tasks]
      summary: Start comparing the source with the archive
      security: [{ adminToken: [] }]
      requestBody: { $ref: "#/components/requestBodies/Comparison" }
      responses:
        "200": { $ref: "#/components/responses/Task" }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/tasks/check:
    post:
      operationId: startCheck
      tags: [tasks]
      summary: Start comparing the archive with its seals
      security: [{ adminToken: [] }]
      requestBody: { $ref: "#/components/requestBodies/Comparison" }
      responses:
        "200": { $ref: "#/components/responses/Task" }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/tasks/backup:
    post:
      operationId: startBackup
      tags: [tasks]
      summary: Start a backup to backup_url
      security: [{ adminToken: [] }]
      requestBody: { $ref: "#/components/requestBodies/Nothing" }
      responses:
        "200": { $ref: "#/components/responses/Task" }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/tasks/purge-preview:
    post:
      operationId: startPurgePreview
      tags: [tasks]
      summary: Start counting what a purge would remove
      security: [{ adminToken: [] }]
      requestBody: { $ref: "#/components/requestBodies/PurgePreview" }
      responses:
        "200": { $ref: "#/components/responses/Task" }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/tasks/purge:
    post:
      operationId: startPurge
      tags: [tasks]
      summary: Start purging the source
      security: [{ adminToken: [] }]
      requestBody: { $ref: "#/components/requestBodies/Purge" }
      responses:
        "200": { $ref: "#/components/responses/Task" }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/tasks/stop:
    post:
      operationId: stopTask
      tags: [tasks]
      summary: Ask the running task of a kind to end
      security: [{ adminToken: [] }]
      requestBody: { $ref: "#/components/requestBodies/Stop" }
      responses:
        "200": { $ref: "#/components/responses/Task" }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/decisions:
    get:
      operationId: listNamedDecisions
      tags: [lifecycle]
      summary: The ledger for people, with names and without the stored form
      security: [{ adminToken: [] }]
      responses:
        "200": { $ref: "#/components/responses/Decisions" }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/ledger:
    get:
      operationId: listDecisions
      tags: [lifecycle]
      summary: Every decision that operators have made, oldest first
      security: [{ adminToken: [] }]
      responses:
        "200": { $ref: "#/components/responses/Decisions" }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/retention:
    get:
      operationId: listRetention
      tags: [lifecycle]
      summary: The retention periods in force
      security: [{ adminToken: [] }]
      responses:
        "200": { $ref: "#/components/responses/Decisions" }
        default: { $ref: "#/components/responses/Error" }
    post:
      operationId: setRetention
      tags: [lifecycle]
      summary: Give a period to a conversation, or to all that have none
      security: [{ adminToken: [] }]
      requestBody: { $ref: "#/components/requestBodies/Decision" }
      responses:
        "200": { $ref: "#/components/responses/Outcome" }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/retention/clear:
    post:
      operationId: clearRetention
      tags: [lifecycle]
      summary: Take away a conversation's period, or the general one
      security: [{ adminToken: [] }]
      requestBody: { $ref: "#/components/requestBodies/Decision" }
      responses:
        "200": { $ref: "#/components/responses/Outcome" }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/holds:
    get:
      operationId: listHolds
      tags: [lifecycle]
      summary: The holds in force
      security: [{ adminToken: [] }]
      responses:
        "200": { $ref: "#/components/responses/Decisions" }
        default: { $ref: "#/components/responses/Error" }
    post:
      operationId: addHold
      tags: [lifecycle]
      summary: Stop all removal of a user's or a conversation's messages
      security: [{ adminToken: [] }]
      requestBody: { $ref: "#/components/requestBodies/Decision" }
      responses:
        "200": { $ref: "#/components/responses/Outcome" }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/people:
    post:
      operationId: findPeople
      tags: [lifecycle]
      summary: Find a user or a conversation by name. The request and the reply are those of /api/audit/people.
      security: [{ adminToken: [] }]
      requestBody:
        required: true
        content: { application/json: { schema: { type: object, required: [words] } } }
      responses:
        "200":
          description: The best candidates first
          content: { application/json: { schema: { $ref: "#/components/schemas/Success" } } }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/holds/lift:
    post:
      operationId: liftHold
      tags: [lifecycle]
      summary: End the hold named by its id, user or conversation
      security: [{ adminToken: [] }]
      requestBody: { $ref: "#/components/requestBodies/Decision" }
      responses:
        "200": { $ref: "#/components/responses/Outcome" }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/erase:
    post:
      operationId: erase
      tags: [lifecycle]
      summary: Remove a user's timeline and what they sent
      security: [{ adminToken: [] }]
      requestBody: { $ref: "#/components/requestBodies/Decision" }
      responses:
        "200": { $ref: "#/components/responses/Outcome" }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/deletes:
    get:
      operationId: listPurges
      tags: [lifecycle]
      summary: The source's unannounced purges, oldest first
      security: [{ adminToken: [] }]
      responses:
        "200":
          description: The purges
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Success"
                  - properties: { data: { type: array, items: { $ref: "#/components/schemas/Purge" } } }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/deletes/accept:
    post:
      operationId: acceptPurge
      tags: [lifecycle]
      summary: Show users what a purge deleted
      security: [{ adminToken: [] }]
      requestBody: { $ref: "#/components/requestBodies/Decision" }
      responses:
        "200": { $ref: "#/components/responses/Outcome" }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/deletes/reject:
    post:
      operationId: rejectPurge
      tags: [lifecycle]
      summary: Hide from users what a purge deleted
      security: [{ adminToken: [] }]
      requestBody: { $ref: "#/components/requestBodies/Decision" }
      responses:
        "200": { $ref: "#/components/responses/Outcome" }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/hide:
    post:
      operationId: hide
      tags: [lifecycle]
      summary: Hide a message or a conversation from one user, or from everyone
      security: [{ adminToken: [] }]
      requestBody: { $ref: "#/components/requestBodies/Decision" }
      responses:
        "200": { $ref: "#/components/responses/Outcome" }
        default: { $ref: "#/components/responses/Error" }
  /api/admin/revoke:
    post:
      operationId: revoke
      tags: [lifecycle]
      summary: End a release, or undo an unhide or a hide
      security: [{ adminToken: [] }]
      requestBody: { $ref: "#/components/requestBodies/Decision" }
      responses:
        "200": { $ref: "#/components/responses/Outcome" }
        default: { $ref: "#/components/responses/Error" }
components:
  securitySchemes:
    authCode: { type: apiKey, in: header, name: authCode, description: "From the IM client, for application type 2" }
    adminToken: { type: http, scheme: bearer, description: "WFARCHIVE_ADMIN_TOKEN, or a token with the operator role" }
  requestBodies:
    Fetch:
      required: true
      content: { application/json: { schema: { $ref: "#/components/schemas/FetchRequest" } } }
    Search:
      required: true
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/FetchRequest"
              - required: [keyword]
                properties:
                  keyword: { type: string, minLength: 1, maxLength: 256, description: A literal substring. Case and width are ignored. }
    Retry:
      required: true
      content:
        application/json:
          schema:
            type: object
            required: [ids]
            properties: { ids: { type: array, items: { type: string }, description: Empty means all } }
    Letters:
      required: true
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [ids]
            properties:
              ids: { type: array, minItems: 1, items: { type: string } }
    Comparison:
      required: true
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            properties:
              from: { type: string, format: date-time, description: Only messages sent at or after this time }
              to: { type: string, format: date-time, description: Only messages sent before this time }
              repair: { type: boolean, default: false }
    Nothing:
      required: true
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
    PurgePreview:
      required: true
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [before]
            properties:
              before: { type: string, format: date-time, description: Messages sent before this time go }
    Purge:
      required: true
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [before, "yes"]
            properties:
              before: { type: string, format: date-time, description: Messages sent before this time go }
              "yes": { type: boolean, enum: [true] }
              young: { type: boolean, default: false, description: Purge even messages under a week old }
    Stop:
      required: true
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [kind]
            properties:
              kind: { $ref: "#/components/schemas/TaskKind" }
    Decision:
      required: true
      content: { application/json: { schema: { $ref: "#/components/schemas/DecisionRequest" } } }
  responses:
    Pipeline:
      description: A snapshot, at most a second old
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Success"
              - properties: { data: { $ref: "#/components/schemas/Pipeline" } }
    DeadLetters:
      description: The dead letters
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Success"
              - properties: { data: { $ref: "#/components/schemas/DeadLetters" } }
    Retried:
      description: How many were stored, and how many still cannot be
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Success"
              - properties: { data: { $ref: "#/components/schemas/Retried" } }
    Letters:
      description: The letters that were dropped
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Success"
              - properties: { data: { $ref: "#/components/schemas/Letters" } }
    Seals:
      description: What `wfarchive seals` prints
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Success"
              - properties: { data: { $ref: "#/components/schemas/Seals" } }
    Tasks:
      description: By kind
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Success"
              - properties: { data: { $ref: "#/components/schemas/Tasks" } }
    Task:
      description: The task, which goes on after the reply
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Success"
              - properties: { data: { $ref: "#/components/schemas/Task" } }
    Decisions:
      description: Entries of the ledger
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Success"
              - properties: { data: { $ref: "#/components/schemas/Decisions" } }
    Outcome:
      description: What the request did, or would do if it were confirmed
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Success"
              - properties: { data: { $ref: "#/components/schemas/Outcome" } }
    Messages:
      description: A page of messages
      content: { application/json: { schema: { $ref: "#/components/schemas/MessageReply" } } }
    GroupMessages:
      description: A page of messages, or code 403 for a caller who is not a member
      content:
        application/json:
          schema:
            oneOf: [{ $ref: "#/components/schemas/MessageReply" }, { $ref: "#/components/schemas/Error" }]
    Error:
      description: A refusal, whose code is the HTTP status
      headers:
        Retry-After: { description: "Seconds to wait, with 429 and 503", schema: { type: integer } }
      content: { application/json: { schema: { $ref: "#/components/schemas/Error" } } }
    Ready:
      description: Whether the node can serve, and if not, why
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [ready, timestamp]
            properties:
              ready: { type: boolean }
              reason: { type: string }
              timestamp: { $ref: "#/components/schemas/Time" }
    Health:
      description: The node's health
      content: { application/json: { schema: { $ref: "#/components/schemas/Health" } } }
  schemas:
    Time: { type: string, format: date-time, pattern: '^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$' }
    Mid: { type: integer, format: int64, description: A message id. It exceeds 2^53. }
    MidString: { type: string, pattern: '^\d+$', description: A message id for JavaScript }
    MidInput:
      description: A message id, as a number or a string
      nullable: true
      oneOf: [{ type: integer, format: int64 }, { type: string }]
    TimeInput:
      description: Unix milliseconds, or RFC 3339
      nullable: true
      oneOf: [{ type: integer, format: int64 }, { type: string }]
    NodeType: { type: string, enum: [SYNC, QUERY] }
    ListRequest:
      type: object
      properties:
        convType: { type: integer, nullable: true, description: "0 private, 1 group, 2 chatroom, 3 channel" }
        convTarget: { type: string, nullable: true, maxLength: 256, description: "The peer, group or channel. Empty means all." }
        convLine: { type: integer, nullable: true, description: "Null means all lines. Omitted means 0 with a convTarget, else all." }
        startMid: { $ref: "#/components/schemas/MidInput" }
        limit: { type: integer, nullable: true, minimum: 1, maximum: 100, default: 20 }
    FetchRequest:
      allOf:
        - $ref: "#/components/schemas/ListRequest"
        - properties:
            before: { type: boolean, nullable: true, default: true, description: "True pages back, newest first. False or null pages forward." }
            contentType: { type: integer, nullable: true }
            senderId: { type: string, nullable: true, maxLength: 256 }
            startTime: { $ref: "#/components/schemas/TimeInput" }
            endTime: { $ref: "#/components/schemas/TimeInput" }
            aroundMid: { $ref: "#/components/schemas/MidInput" }
            aroundTime: { $ref: "#/components/schemas/TimeInput" }
    Success:
      type: object
      required: [code, message, data]
      properties:
        code: { type: integer, enum: [0] }
        message: { type: string, enum: [success] }
        data: {}
    Error:
      type: object
      additionalProperties: false
      required: [code, message, data, requestId]
      properties:
        code: { type: integer, minimum: 400 }
        message: { type: string }
        reason: { type: string, example: shared_name, description: "Which refusal it is, such as unknown_name, task_running or lacks_settings" }
        data: { type: object, nullable: true, description: "What the reason is about. For a name: its kind and text, with candidates and more as /api/admin/people gives them" }
        requestId: { type: string }
    MessageReply:
      allOf:
        - $ref: "#/components/schemas/Success"
        - properties: { data: { $ref: "#/components/schemas/MessagePage" } }
    MessagePage:
      type: object
      additionalProperties: false
      required: [messages, hasMore, nextStartMid, nextStartMidStr]
      properties:
        messages: { type: array, items: { $ref: "#/components/schemas/Message" } }
        hasMore: { type: boolean }
        nextStartMid: { type: integer, format: int64, nullable: true }
        nextStartMidStr: { type: string, nullable: true }
        hasPrevious: { type: boolean, description: With aroundMid or aroundTime }
    ConversationPage:
      type: object
      additionalProperties: false
      required: [conversations, hasMore, nextStartMid, nextStartMidStr]
      properties:
        conversations:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [convType, convTarget, convLine, lastMessage]
            properties:
              convType: { type: integer }
              convTarget: { type: string }
              convLine: { type: integer }
              lastMessage: { $ref: "#/components/schemas/Message" }
        hasMore: { type: boolean }
        nextStartMid: { type: integer, format: int64, nullable: true }
        nextStartMidStr: { type: string, nullable: true }
    Message:
      type: object
      additionalProperties: false
      required: [mid, midStr, senderId, convType, convTarget, convLine, contentType, payload, searchableKey, userId, messageDt]
      properties:
        mid: { $ref: "#/components/schemas/Mid" }
        midStr: { $ref: "#/components/schemas/MidString" }
        senderId: { type: string }
        convType: { type: integer }
        convTarget: { type: string, description: The peer in a private chat }
        convLine: { type: integer }
        contentType: { type: integer }
        payload: { $ref: "#/components/schemas/Payload" }
        searchableKey: { type: string }
        userId: { type: string, description: "The caller, or the sender on the group paths" }
        messageDt: { $ref: "#/components/schemas/Time" }
        matches:
          type: array
          description: In a search, the keyword's places in searchableKey, in UTF-16 code units
          items:
            type: object
            additionalProperties: false
            required: [start, end]
            properties: { start: { type: integer }, end: { type: integer } }
    Payload:
      type: object
      additionalProperties: false
      required: [type, searchableContent, pushContent, pushData, content, binaryContent, mediaType, remoteMediaUrl, mentionedType, mentionedTargets, extra]
      properties:
        type: { type: integer }
        searchableContent: { type: string }
        pushContent: { type: string }
        pushData: { type: string }
        content: { type: string }
        binaryContent: { type: string, format: byte }
        mediaType: { type: integer }
        remoteMediaUrl: { type: string }
        mentionedType: { type: integer }
        mentionedTargets: { type: array, items: { type: string } }
        extra: { type: string }
    Stages:
      type: array
      items:
        type: object
        additionalProperties: false
        required: [name, state]
        properties:
          name: { type: string }
          state: { type: string, enum: [standby, active, retrying, halted, stopped] }
          reason: { type: string }
    Health:
      type: object
      additionalProperties: false
      required: [status, nodeType, timestamp]
      properties:
        status: { type: string, enum: [UP, WARN, DOWN] }
        nodeType: { $ref: "#/components/schemas/NodeType" }
        clickhouse: { type: string, enum: [UP, DOWN], description: Absent on a node that does not use ClickHouse }
        timestamp: { $ref: "#/components/schemas/Time" }
        reason: { type: string }
        pipeline: { type: object, description: "As /api/admin/pipeline gives it, on a node that watches the pipeline" }
        sync:
          type: object
          additionalProperties: false
          required: [running, healthy, lagMs, totalProcessed, totalFailed, stages]
          properties:
            running: { type: boolean }
            healthy: { type: boolean }
            lagMs: { type: integer, format: int64 }
            totalProcessed: { type: integer, format: int64 }
            totalFailed: { type: integer, format: int64 }
            stages: { $ref: "#/components/schemas/Stages" }
    Status:
      type: object
      additionalProperties: false
      required: [nodeId, nodeType, running, shuttingDown, syncGroupEnabled, missingSince, missingMessageCount, recentMissingMids, missingGroupMessageCount, recentMissingGroupMids, metrics]
      properties:
        nodeId: { type: string }
        nodeType: { $ref: "#/components/schemas/NodeType" }
        running: { type: boolean }
        shuttingDown: { type: boolean }
        syncGroupEnabled: { type: boolean }
        missingSince: { $ref: "#/components/schemas/Time" }
        missingMessageCount: { type: integer }
        recentMissingMids: { type: array, items: { $ref: "#/components/schemas/Mid" } }
        missingGroupMessageCount: { type: integer }
        recentMissingGroupMids: { type: array, items: { $ref: "#/components/schemas/Mid" } }
        metrics:
          type: object
          additionalProperties: false
          required: [totalProcessed, totalFailed, currentLagMs, healthy]
          properties:
            totalProcessed: { type: integer, format: int64 }
            totalFailed: { type: integer, format: int64 }
            currentLagMs: { type: integer, format: int64 }
            healthy: { type: boolean }
    Progress:
      type: object
      additionalProperties: false
      required: [message, sql, partitions]
      properties:
        message: { type: string }
        sql: { type: string }
        partitions:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [name, lastMid, lastMidStr, nextOffset, readThroughMs, copyLeft, updatedAt]
            properties:
              name: { type: string }
              lastMid: { $ref: "#/components/schemas/Mid" }
              lastMidStr: { $ref: "#/components/schemas/MidString" }
              nextOffset: { type: integer, format: int64 }
              readThroughMs: { type: integer, format: int64 }
              copyLeft: { type: number, minimum: 0, maximum: 1 }
              updatedAt: { $ref: "#/components/schemas/Time" }
    Deployment:
      type: object
      additionalProperties: false
      required: [warning, syncNode, queryNodes, archiveId, nodeId, nodeType, stages]
      properties:
        warning: { type: string }
        syncNode: { type: string }
        queryNodes: { type: string }
        archiveId: { type: string }
        nodeId: { type: string }
        nodeType: { $ref: "#/components/schemas/NodeType" }
        stages: { $ref: "#/components/schemas/Stages" }
    Count: { type: integer, format: int64, minimum: 0 }
    Millis: { type: integer, format: int64 }
    Moment: { type: string, format: date-time }
    Pipeline:
      description: What could not be read is left out, and is never zero.
      type: object
      additionalProperties: false
      required: [at, troubles, troubleDetails, running, servers, stages, partitions, logs]
      properties:
        at: { $ref: "#/components/schemas/Moment" }
        troubles: { type: array, items: { type: string }, description: Empty when all is well }
        troubleDetails:
          description: The same troubles, failures first. docs/monitoring.md lists the codes.
          type: array
          items:
            type: object
            additionalProperties: false
            required: [code, stage, severity, message, remedy]
            properties:
              code: { type: string }
              stage: { type: string, enum: [source, ingest, stream, sink, clickhouse] }
              severity: { type: string, enum: [warning, failure] }
              message: { type: string }
              remedy: { type: string }
              values: { type: object, additionalProperties: { type: string } }
        running: { type: boolean }
        lagMs: { $ref: "#/components/schemas/Millis" }
        lagRecords: { $ref: "#/components/schemas/Count" }
        backfillLeft: { type: number, minimum: 0, maximum: 1 }
        deadLetters: { $ref: "#/components/schemas/Count" }
        openDifferences: { $ref: "#/components/schemas/Count" }
        capacity:
          type: object
          description: The counts are left out until the sink has made them.
          additionalProperties: false
          properties:
            counted: { $ref: "#/components/schemas/Moment" }
            messages: { $ref: "#/components/schemas/Count" }
            oldest: { $ref: "#/components/schemas/Moment" }
            bytes: { $ref: "#/components/schemas/Count" }
            messagesPerDay: { type: number, minimum: 0 }
            bytesPerDay: { type: number, minimum: 0 }
            safeToPurgeBefore: { $ref: "#/components/schemas/Moment" }
            lastPurge:
              type: object
              additionalProperties: false
              required: [state, before, began, updated, rows, sparedRows, bytesBefore]
              properties:
                state: { type: string, enum: [running, done, stopped, interrupted] }
                before: { $ref: "#/components/schemas/Moment" }
                began: { $ref: "#/components/schemas/Moment" }
                updated: { $ref: "#/components/schemas/Moment" }
                step: { type: object, description: "What a running purge is doing: step, text, and if it is counted, done and total" }
                error: { type: string }
                rows: { $ref: "#/components/schemas/Count" }
                sparedRows: { $ref: "#/components/schemas/Count" }
                bytesBefore: { $ref: "#/components/schemas/Count" }
                bytesAfter: { $ref: "#/components/schemas/Count" }
                unshrunk: { type: object, additionalProperties: { type: integer }, description: "Tables that have yet to give their disk back, with the bytes that they should come to" }
        backups:
          type: object
          additionalProperties: false
          required: [count]
          properties:
            place: { type: string, description: Left out if no backups are made }
            since: { $ref: "#/components/schemas/Moment" }
            count: { $ref: "#/components/schemas/Count" }
            oldest: { $ref: "#/components/schemas/Moment" }
            last:
              description: The newest good backup. It holds all that was stored before it began.
              type: object
              additionalProperties: false
              required: [name, began, finished, bytes, files]
              properties:
                name: { type: string }
                base: { type: string, description: The full backup that it adds to }
                began: { $ref: "#/components/schemas/Moment" }
                finished: { $ref: "#/components/schemas/Moment" }
                bytes: { $ref: "#/components/schemas/Count" }
                files: { $ref: "#/components/schemas/Count" }
                filesLost: { $ref: "#/components/schemas/Count" }
        files:
          type: object
          description: Left out for an archive that copies none. A file counts for each message that names it.
          additionalProperties: false
          required: [kept, waiting, gone, refused, outside, keptBytes, historyLeft]
          properties:
            kept: { $ref: "#/components/schemas/Count" }
            waiting: { $ref: "#/components/schemas/Count" }
            gone: { $ref: "#/components/schemas/Count" }
            refused: { $ref: "#/components/schemas/Count" }
            outside: { $ref: "#/components/schemas/Count" }
            keptBytes: { $ref: "#/components/schemas/Count" }
            historyLeft: { type: number, minimum: 0, maximum: 1 }
            from: { type: array, items: { type: string }, description: The sink's media_from }
            outage: { type: string }
            refusal: { type: string }
        disks:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [totalBytes, freeBytes, reserveBytes]
            properties:
              server: { type: string }
              totalBytes: { $ref: "#/components/schemas/Count" }
              freeBytes: { $ref: "#/components/schemas/Count" }
              reserveBytes: { $ref: "#/components/schemas/Count" }
              daysLeft: { type: number, minimum: 0 }
        servers:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [name, up]
            properties:
              name: { type: string, enum: [source, stream, clickhouse] }
              up: { type: boolean }
              reason: { type: string }
        stages:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [name, state]
            properties:
              name: { type: string, enum: [ingest, sink] }
              state: { type: string, enum: [standby, active, retrying, halted, stopped, behind, stalled, idle] }
              reason: { type: string }
              lagMs: { $ref: "#/components/schemas/Millis" }
              counts:
                description: Since this process started, for a stage that runs in it
                type: object
                additionalProperties: false
                required: [rows, batches, errors]
                properties:
                  rows: { $ref: "#/components/schemas/Count" }
                  batches: { $ref: "#/components/schemas/Count" }
                  errors: { $ref: "#/components/schemas/Count" }
        partitions:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [partition, endOffset]
            properties:
              partition: { type: integer }
              endOffset: { $ref: "#/components/schemas/Count" }
              nextOffset: { $ref: "#/components/schemas/Count" }
              lagRecords: { $ref: "#/components/schemas/Count" }
              lagMs: { $ref: "#/components/schemas/Millis" }
        logs:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [name, retentionMs]
            properties:
              name: { type: string, enum: [source, stream] }
              retentionMs: { $ref: "#/components/schemas/Millis" }
              headroomMs: { type: integer, format: int64, description: How long its reader could stand still and lose nothing }
        verify:
          description: The last verify that finished
          type: object
          required: [finished, stalled, rows, missing, differing, repaired, changing, onlyArchived, removed, bodiless]
          properties:
            finished: { $ref: "#/components/schemas/Moment" }
            stalled: { type: boolean }
          additionalProperties: { $ref: "#/components/schemas/Count" }
    DeadLetters:
      type: object
      additionalProperties: false
      required: [total, letters]
      properties:
        total: { $ref: "#/components/schemas/Count" }
        letters:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [id, bytes, error, storedAt]
            properties:
              id: { type: string }
              bytes: { $ref: "#/components/schemas/Count" }
              error: { type: string }
              storedAt: { $ref: "#/components/schemas/Moment" }
    Retried:
      type: object
      additionalProperties: false
      required: [stored, left]
      properties:
        stored: { $ref: "#/components/schemas/Count" }
        left: { $ref: "#/components/schemas/Count" }
    Letters:
      type: object
      additionalProperties: false
      required: [ids]
      properties:
        ids: { type: array, items: { type: string } }
    Seals:
      type: object
      additionalProperties: false
      required: [seals, checked]
      properties:
        publicKey: { type: string, description: Checks exports. Left out if this node has no key. }
        seals: { $ref: "#/components/schemas/Count" }
        sealedSince: { $ref: "#/components/schemas/Moment" }
        sealedAt: { $ref: "#/components/schemas/Moment" }
        sealHash: { type: string }
        checked:
          type: object
          properties:
            finishedAt: { $ref: "#/components/schemas/Moment" }
            rows: { $ref: "#/components/schemas/Count" }
            open: { type: object, description: "The differences that are left, by table, each with its count" }
    TaskKind: { type: string, enum: [verify, check, backup, purge-preview, purge] }
    Tasks:
      type: object
      additionalProperties:
        type: object
        additionalProperties: false
        properties:
          last: { $ref: "#/components/schemas/Task" }
          lacks: { type: array, items: { type: string }, example: [backup_url] }
    Task:
      type: object
      additionalProperties: false
      required: [id, kind, state, actor, request, began, updated]
      properties:
        id: { type: string }
        kind: { $ref: "#/components/schemas/TaskKind" }
        state: { type: string, enum: [running, done, failed, stopped, interrupted], description: "Done means that the work ended, whatever it found" }
        actor: { type: string }
        request: { type: object }
        began: { $ref: "#/components/schemas/Moment" }
        updated: { $ref: "#/components/schemas/Moment" }
        step: { $ref: "#/components/schemas/TaskNews" }
        notes: { type: array, items: { $ref: "#/components/schemas/TaskNews" } }
        result:
          type: object
          description: >-
            Of a verify: its counts as in the pipeline, and those `lost`. Of a check: `rows`, `files`, `missing`, `altered`, `added`,
            and how many are `left`. Both list their first 20 `differences`. Of the others: what the command prints with --json.
        failure:
          type: object
          additionalProperties: false
          required: [message]
          properties:
            message: { type: string }
            reason: { type: string, description: The code of a refusal or of a trouble }
            data: { type: object }
    TaskNews:
      type: object
      additionalProperties: false
      required: [step, text]
      properties:
        step: { type: string, example: compare }
        text: { type: string }
        done: { $ref: "#/components/schemas/Count" }
        total: { $ref: "#/components/schemas/Count" }
        note: { type: boolean }
    DecisionRequest:
      description: It names at most one user, chat, group, channel or chatroom.
      type: object
      additionalProperties: false
      properties:
        user: { type: string, minLength: 1, description: Not for retention }
        chat: { type: string, minLength: 1, example: "alice,bob" }
        group: { type: string, minLength: 1 }
        channel: { type: string, minLength: 1 }
        chatroom: { type: string, minLength: 1 }
        period: { type: string, example: 7y, description: "Only for setting retention: forever, or hours, days, weeks or years" }
        id: { type: string, description: "A purge to answer, by default the one that is suspected, or a decision to revoke" }
        from: { type: string, format: date-time, description: Answer only for deletes from this time on }
        to: { type: string, format: date-time, description: Answer only for deletes before this time }
        before: { type: string, format: date-time, description: Answer for or hide only messages sent before this time }
        mid: { $ref: "#/components/schemas/MidString" }
        hold: { type: string, minLength: 1, description: The id of the hold to lift }
        reason: { type: string }
        "yes": { type: boolean, default: false, description: "Confirms a change that removes messages. Without it, the reply only counts them." }
        preview: { type: boolean, default: false, description: "Decides nothing, even where no confirmation is needed. For periods, holds and erasures." }
    Decision:
      type: object
      additionalProperties: false
      required: [id, at, actor, kind, summary]
      properties:
        id: { type: string, description: Empty until it is decided }
        at: { $ref: "#/components/schemas/Moment" }
        actor: { type: string }
        kind: { type: string, enum: [release, unhide, retain, clear, hold, lift, erase, purge, accept, reject, hide, revoke, import] }
        user: { type: string }
        conversation: { type: string, description: "type:target" }
        reason: { type: string }
        summary: { type: string }
        names: { type: array, items: { type: object }, description: "The id and name of its user or conversation, except in /api/admin/ledger" }
        lifts: { type: string, description: The id of the decision that it ends }
        periodMillis: { $ref: "#/components/schemas/Millis" }
        fromMillis: { $ref: "#/components/schemas/Millis" }
        untilMillis: { $ref: "#/components/schemas/Millis" }
        stored: { type: object, description: "The whole decision, for `wfarchive restore --ledger`" }
        checksum: { type: string, description: Shows damage to the stored decision }
    Decisions: { type: array, items: { $ref: "#/components/schemas/Decision" } }
    Purge:
      type: object
      additionalProperties: false
      required: [id, state, from, until, rows, minAgeMillis]
      properties:
        id: { type: string }
        state: { type: string, enum: [evident, suspected, accepted, rejected] }
        from: { $ref: "#/components/schemas/Moment" }
        until: { $ref: "#/components/schemas/Moment" }
        sentFrom: { $ref: "#/components/schemas/Moment" }
        sentUntil: { $ref: "#/components/schemas/Moment" }
        rows: { $ref: "#/components/schemas/Count" }
        minAgeMillis: { $ref: "#/components/schemas/Millis" }
    Tally:
      type: object
      additionalProperties: false
      required: [messages, timelineRows, deadLetters, names]
      properties:
        messages: { $ref: "#/components/schemas/Count" }
        timelineRows: { $ref: "#/components/schemas/Count" }
        names: { $ref: "#/components/schemas/Count" }
        deadLetters: { $ref: "#/components/schemas/Count" }
    Outcome:
      type: object
      additionalProperties: false
      required: [decision, decided, removes, held]
      properties:
        decision: { $ref: "#/components/schemas/Decision" }
        decided: { type: boolean }
        about: { type: array, items: { type: object }, description: "Whom and what the names stood for, as /api/admin/people gives them" }
        removes: { $ref: "#/components/schemas/Tally" }
        held: { $ref: "#/components/schemas/Tally" }
        sourceKeeps: { type: string, description: The setting under which the next such purge needs no answer }
        notes: { type: array, items: { type: string } }
        noteCodes: { type: array, items: { type: string }, description: A code for each note }
