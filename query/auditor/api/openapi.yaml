openapi: 3.0.3
info:
  title: wfarchive, for auditors
  version: "1"
  description: >
    Every request under /api/audit needs a token with the auditor role, and is written to the audit log
    before it is answered. Unknown fields are refused. Mids do not fit a JavaScript number, so send them as text.
security:
  - token: []
paths:
  /api/whoami:
    get:
      summary: The name and roles of a token of either role
      responses:
        "200":
          description: The token's holder
          content:
            application/json:
              schema:
                type: object
                required: [data]
                properties:
                  data:
                    type: object
                    required: [name, roles]
                    properties:
                      name: {type: string}
                      roles: {type: array, items: {type: string, enum: [operator, auditor]}}
        default: {$ref: "#/components/responses/Error"}
  /api/audit/search:
    post:
      summary: A page of messages of all users, or of those that watch words flagged
      requestBody:
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/Query"
                - type: object
                  properties:
                    cursor: {type: string, description: The next of the page before}
                    limit: {type: integer, minimum: 1, maximum: 500, default: 50}
                    oldestFirst: {type: boolean, default: false}
      responses:
        "200":
          description: The page, which is empty only at the end
          content:
            application/json:
              schema:
                type: object
                required: [data]
                properties:
                  data:
                    type: object
                    additionalProperties: false
                    required: [messages, notes]
                    properties:
                      messages: {$ref: "#/components/schemas/Messages"}
                      next: {type: string, description: Left out on the last page}
                      notes: {type: array, items: {type: string}, description: What the search cannot know}
        default: {$ref: "#/components/responses/Error"}
  /api/audit/context:
    post:
      summary: A message with its neighbours
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [convType, convTarget, mid]
              properties:
                convType: {type: integer}
                convTarget: {type: string, description: As the message gives it}
                mid: {type: string}
                count: {type: integer, minimum: 1, maximum: 250, default: 10, description: On each side}
      responses:
        "200":
          description: A stretch of the conversation, oldest first
          content:
            application/json:
              schema:
                type: object
                required: [data]
                properties:
                  data:
                    type: object
                    additionalProperties: false
                    required: [messages, moreBefore, moreAfter]
                    properties:
                      messages: {$ref: "#/components/schemas/Messages"}
                      moreBefore: {type: boolean}
                      moreAfter: {type: boolean}
        default: {$ref: "#/components/responses/Error"}
  /api/audit/versions:
    post:
      summary: A page of all the versions of one message, oldest first
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [mid]
              properties:
                mid: {type: string}
                cursor: {type: string, description: The next of the page before}
      responses:
        "200":
          description: The page
          content:
            application/json:
              schema:
                type: object
                required: [data]
                properties:
                  data:
                    type: object
                    additionalProperties: false
                    required: [versions]
                    properties:
                      versions: {type: array, items: {$ref: "#/components/schemas/Version"}}
                      next: {type: string, description: Left out on the last page}
        default: {$ref: "#/components/responses/Error"}
  /api/audit/export:
    post:
      summary: An export as one zip file, with its manifest
      requestBody:
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/Query"
                - type: object
                  properties:
                    format: {type: string, enum: [jsonl, csv, html], default: jsonl}
      responses:
        "200":
          description: The file. A failure on the way breaks the connection.
          content:
            application/zip:
              schema: {type: string, format: binary}
        default: {$ref: "#/components/responses/Error"}
  /api/audit/log:
    post:
      summary: A page of the audit log, newest first
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                actor: {type: string}
                from: {type: string, format: date-time}
                to: {type: string, format: date-time}
                cursor: {type: string}
                limit: {type: integer, minimum: 1, maximum: 500, default: 50}
      responses:
        "200":
          description: The page
          content:
            application/json:
              schema:
                type: object
                required: [data]
                properties:
                  data:
                    type: object
                    additionalProperties: false
                    required: [entries]
                    properties:
                      next: {type: string}
                      entries:
                        type: array
                        items:
                          type: object
                          additionalProperties: false
                          required: [at, actor, origin, action, detail]
                          properties:
                            at: {type: string, format: date-time}
                            actor: {type: string}
                            origin: {type: string}
                            action: {type: string}
                            detail: {type: object, description: "The request, with words as their SHA-256"}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  responses:
    Error:
      description: 400 a bad field, 401 an unknown token, 403 the wrong role, 503 a server or the audit log is out of reach
      content:
        application/json:
          schema:
            type: object
            required: [code, message]
            properties:
              code: {type: integer}
              message: {type: string}
              requestId: {type: string}
  schemas:
    Query:
      type: object
      description: Whatever is left out selects all. Name at most one of chat, group, channel and chatroom.
      properties:
        words: {type: string, maxLength: 256, description: "One literal phrase, in any version, ignoring case and width"}
        user: {type: string}
        direction: {type: string, enum: [sent, received]}
        chat: {type: string, example: "alice,bob"}
        group: {type: string}
        channel: {type: string}
        chatroom: {type: string}
        from: {type: string, format: date-time}
        to: {type: string, format: date-time, description: Not included}
        flagged: {type: boolean, description: Only messages that hold a watch word}
    Messages:
      type: array
      items:
        allOf:
          - $ref: "#/components/schemas/Version"
          - type: object
            required: [mid, midStr, messageDt, senderId, convType, convTarget, convLine, earlier, edited, recalled, hidden, expired]
            properties:
              mid: {type: integer, format: int64}
              midStr: {type: string}
              messageDt: {type: string, format: date-time}
              senderId: {type: string}
              recipient: {type: string, description: The first recipient of a directed message}
              convType: {type: integer}
              convTarget: {type: string, description: "alice|bob in a private chat; empty while unknown"}
              convLine: {type: integer}
              earlier: {type: array, items: {$ref: "#/components/schemas/Version"}, description: Oldest first}
              earlierOmitted: {type: integer, description: "How many are left out of earlier, where they are many or large. /api/audit/versions gives all."}
              edited: {type: boolean}
              recalled: {type: boolean}
              hidden: {type: boolean, description: Deleted for everyone}
              expired: {type: boolean}
              hiddenFor: {type: array, items: {type: string}, description: Who deleted their own copy}
              flags: {type: array, items: {type: string}, description: "Its watch words, if flagged was asked for"}
    Version:
      type: object
      required: [contentType, searchableKey, payload]
      properties:
        contentType: {type: integer}
        searchableKey: {type: string}
        payload: {type: object, description: "As in the apps' API, but whole in a placeholder too"}
        matches:
          type: array
          description: Where the words are in searchableKey, in UTF-16 code units
          items:
            type: object
            required: [start, end]
            properties:
              start: {type: integer}
              end: {type: integer}
