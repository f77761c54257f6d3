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
                      about: {$ref: "#/components/schemas/Parties"}
        default: {$ref: "#/components/responses/Error"}
  /api/audit/count:
    post:
      summary: How many messages a search gives, in all and by day
      requestBody:
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/Query"
                - type: object
                  properties:
                    timeZone: {type: string, default: UTC, example: Asia/Shanghai}
                    cursor: {type: string, description: The next of the part before}
      responses:
        "200":
          description: The counts among the newest 100,000 candidates that are left. Add up the parts; a day may be in two.
          content:
            application/json:
              schema:
                type: object
                required: [data]
                properties:
                  data:
                    type: object
                    additionalProperties: false
                    required: [total, days]
                    properties:
                      total: {type: integer}
                      days:
                        type: array
                        description: Those that have a message, oldest first
                        items: {type: object, required: [date, messages], properties: {date: {type: string, example: "2026-01-31"}, messages: {type: integer}}}
                      next: {type: string, description: Left out once all are counted}
        default: {$ref: "#/components/responses/Error"}
  /api/audit/watched:
    post:
      summary: The watch words in force
      responses:
        "200":
          description: The words, in order
          content:
            application/json:
              schema:
                type: object
                required: [data]
                properties:
                  data: {type: object, required: [words], properties: {words: {type: array, items: {type: string}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/audit/review:
    post:
      summary: Marks a flagged message as reviewed, or takes that back
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [mid, versions, reviewed]
              properties:
                mid: {type: string}
                versions: {type: integer, minimum: 1, description: "How many it had when it was read. With one more it is unreviewed again."}
                reviewed: {type: boolean}
      responses:
        "200": {description: It is stored}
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
              required: [convType, convTarget]
              properties:
                convType: {type: integer}
                convTarget: {type: string, description: As the message gives it}
                mid: {type: string}
                at: {type: string, format: date-time, description: "In place of a mid: just before the first message since then"}
                side: {type: string, enum: [before, after], description: "Only that side, without the message itself"}
                count: {type: integer, minimum: 1, maximum: 250, default: 10, description: On each side}
                query: {type: string, description: Words to locate in the messages. It selects nothing here.}
                language: {$ref: "#/components/schemas/Language"}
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
                language: {$ref: "#/components/schemas/Language"}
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
  /api/audit/people:
    post:
      summary: Users, groups, channels and chatrooms, by any name that they have had
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [words]
              properties:
                words: {type: string, maxLength: 256, description: "A name, alias, login or id, a part of one, or its pinyin or initials"}
                kind: {type: string, enum: [user, group, channel, chatroom]}
                limit: {type: integer, minimum: 1, maximum: 500, default: 20}
      responses:
        "200": {$ref: "#/components/responses/Found"}
        default: {$ref: "#/components/responses/Error"}
  /api/audit/conversations:
    post:
      summary: A page of a person's conversations, the most recent first
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [user]
              properties:
                user: {type: string}
                from: {type: string, format: date-time}
                to: {type: string, format: date-time}
                language: {$ref: "#/components/schemas/Language"}
                cursor: {type: string, description: The next of the page before}
                limit: {type: integer, minimum: 1, maximum: 500, default: 50}
      responses:
        "200": {$ref: "#/components/responses/Conversations"}
        default: {$ref: "#/components/responses/Error"}
  /api/audit/recipients:
    post:
      summary: A page of those who got a message, but for its sender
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
                limit: {type: integer, minimum: 1, maximum: 500, default: 50}
      responses:
        "200": {$ref: "#/components/responses/People"}
        default: {$ref: "#/components/responses/Error"}
  /api/audit/members:
    post:
      summary: A page of a group's members at a time
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [group]
              properties:
                group: {type: string}
                at: {type: string, format: date-time, description: Now by default}
                cursor: {type: string, description: The next of the page before}
                limit: {type: integer, minimum: 1, maximum: 500, default: 50}
      responses:
        "200": {$ref: "#/components/responses/People"}
        default: {$ref: "#/components/responses/Error"}
  /api/audit/export:
    post:
      summary: An export as one zip file, with its manifest
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Export"}
      responses:
        "200":
          description: The file. A failure on the way breaks the connection.
          content:
            application/zip:
              schema: {type: string, format: binary}
        default: {$ref: "#/components/responses/Error"}
  /api/audit/export/count:
    post:
      summary: How many messages an export would hold
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Export"}
      responses:
        "200":
          description: The count
          content:
            application/json:
              schema:
                type: object
                properties:
                  data:
                    type: object
                    required: [messages]
                    properties:
                      messages: {type: integer}
                      context: {type: integer, description: How many of them are context}
        default: {$ref: "#/components/responses/Error"}
  /api/files/auditor/{token}/{name}:
    get:
      summary: A file, by the link in a version, for about an hour. It takes a Range, and is written to the audit log.
      security: []
      parameters:
        - {name: token, in: path, required: true, schema: {type: string}}
        - {name: name, in: path, required: true, schema: {type: string}}
      responses:
        "200": {description: The file}
        "206": {description: One range of it}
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
                actions: {type: array, items: {type: string}, description: Only these}
                except: {type: array, items: {type: string}, description: Actions to leave out}
                user: {type: string, description: An id that the request named}
                group: {type: string, description: An id that the request named}
                words: {type: string, description: "Finds the searches for just this text, by its SHA-256"}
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
                      users: {type: object, additionalProperties: {type: string}, description: Today's names by id}
                      groups: {type: object, additionalProperties: {type: string}, description: Today's names by id}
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
                            detail: {type: object, description: "The request, with words and query as their SHA-256"}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  responses:
    Found:
      description: The best candidates first
      content:
        application/json:
          schema:
            type: object
            required: [data]
            properties:
              data:
                type: object
                additionalProperties: false
                required: [candidates, more]
                properties:
                  candidates: {$ref: "#/components/schemas/Parties"}
                  more: {type: boolean}
    Conversations:
      description: The page, which may be short before the end
      content:
        application/json:
          schema:
            type: object
            required: [data]
            properties:
              data:
                type: object
                additionalProperties: false
                required: [user, conversations, notes]
                properties:
                  user: {$ref: "#/components/schemas/Party"}
                  next: {type: string, description: Left out on the last page}
                  notes: {type: array, items: {type: string}}
                  conversations:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [convType, convTarget, with, last]
                      properties:
                        convType: {type: integer}
                        convTarget: {type: string}
                        with: {$ref: "#/components/schemas/Called"}
                        last: {type: object, description: "The person's newest message there, with the start of its text and no payload"}
    People:
      description: The page, in the order of ids
      content:
        application/json:
          schema:
            type: object
            required: [data]
            properties:
              data:
                type: object
                additionalProperties: false
                required: [people]
                properties:
                  next: {type: string, description: Left out on the last page}
                  people:
                    type: array
                    items:
                      allOf:
                        - $ref: "#/components/schemas/Called"
                        - type: object
                          required: [basis]
                          properties:
                            basis: {type: string, enum: [delivered, addressed, member, inferred], description: "How it is known: by a timeline row, the body, the directory, or notices and messages"}
                            alias: {type: string}
                            role: {type: string, enum: [member, manager, owner, muted, allowed]}
                            joined: {type: string, format: date-time}
                            left: {type: string, format: date-time}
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
              reason: {type: string, example: shared_name, description: "Which refusal it is: unknown_name, shared_name, query_* for a mistake in the query, busy, exports_busy, too_slow, im_down or archive_down"}
              data: {type: object, nullable: true, description: "With the first two: the kind and the name, with candidates and more as /api/audit/people gives them"}
              requestId: {type: string}
  schemas:
    Query:
      type: object
      description: Whatever is left out selects all. Name at most one of chat, group, channel and chatroom.
      properties:
        query: {type: string, example: '天枢 合同 OR 协议 -草稿 "inside deal"', description: "Up to 100 words that one version must all hold, with OR, -word and phrases in quotes"}
        words: {type: string, maxLength: 256, description: "One literal phrase, which that version must hold too"}
        kind: {type: string, example: "image,video", description: "One or more of Kind, with commas between. A recalled message also counts as what it was."}
        sender: {type: string}
        user: {type: string, description: "Here and in each conversation, an id, a ref, or a name that is not shared"}
        direction: {type: string, enum: [sent, received]}
        chat: {type: string, example: "alice,bob"}
        group: {type: string}
        channel: {type: string}
        chatroom: {type: string}
        from: {type: string, format: date-time}
        to: {type: string, format: date-time, description: Not included}
        review: {type: string, enum: [reviewed, unreviewed], description: Only with flagged}
        flagged: {type: boolean, description: Only messages that hold a watch word}
        language: {$ref: "#/components/schemas/Language"}
    Export:
      allOf:
        - $ref: "#/components/schemas/Query"
        - type: object
          properties:
            format: {type: string, enum: [jsonl, csv, html], default: jsonl}
            noFiles: {type: boolean, description: "Leave out the pictures, voice, video and files"}
            timeZone: {type: string, default: UTC, example: Asia/Shanghai, description: Of the times in csv and html}
            context: {type: integer, minimum: 0, maximum: 50, default: 0, description: "Messages to add on each side of a hit, within from and to"}
    Parties: {type: array, items: {$ref: "#/components/schemas/Party"}}
    Party:
      type: object
      additionalProperties: false
      required: [kind, id, ref, name]
      properties:
        kind: {type: string, enum: [user, group, channel, chatroom]}
        id: {type: string}
        ref: {type: string, description: "What to send for it: the id, or id#2 for the second holder of a destroyed id"}
        name: {type: string, description: The last that it had}
        names:
          type: array
          description: Oldest first
          items: {type: object, required: [name, since], properties: {name: {type: string}, since: {type: string, format: date-time}}}
        login: {type: string}
        alias: {type: string, description: "Its name in some group, if it was found by that"}
        robot: {type: boolean}
        ended: {type: boolean, description: Destroyed or dismissed}
        from: {type: string, format: date-time, description: When it was given an id that was another's}
        to: {type: string, format: date-time, description: When the next holder was}
        holders: {$ref: "#/components/schemas/Parties"}
    Called:
      type: object
      required: [id, ref, name]
      properties:
        id: {type: string}
        ref: {type: string}
        name: {type: string}
        knownSince: {type: string, format: date-time, description: "Set if the archive knows no name of that time, and gives the first that it saw"}
        robot: {type: boolean}
    Language:
      type: string
      default: en
      description: "en or zh, or a tag such as zh-CN: the language of text, where and marks"
    Messages:
      type: array
      items:
        allOf:
          - $ref: "#/components/schemas/Version"
          - type: object
            required: [mid, midStr, messageDt, senderId, convType, convTarget, convLine, where, marks, earlier, edited, recalled, hidden, expired]
            properties:
              mid: {type: integer, format: int64}
              midStr: {type: string}
              messageDt: {type: string, format: date-time}
              senderId: {type: string}
              recipient: {type: string, description: The first recipient of a directed message}
              recipients: {type: array, items: {type: string}, description: "Of a directed message, a multicast or a robot's reply: the first 200"}
              recipientsOmitted: {type: integer}
              senderName: {type: string, description: "Like every name here, the one of the message's time"}
              senderAlias: {type: string, description: In the group}
              convName: {type: string, description: "Of a group, a channel or a chatroom"}
              people: {type: array, items: {$ref: "#/components/schemas/Called"}, description: "All whom it names, as far as the directory knows them"}
              from: {type: string, description: "The sender, in words"}
              where: {type: string, description: "The conversation, in words"}
              marks: {type: array, items: {type: string}, description: "What sets it apart, in words"}
              convType: {type: integer}
              convTarget: {type: string, description: "alice|bob in a private chat; empty while unknown"}
              convLine: {type: integer}
              earlier: {type: array, items: {$ref: "#/components/schemas/Version"}, description: Oldest first}
              earlierOmitted: {type: integer, description: "How many are left out of earlier, where they are many or large. /api/audit/versions gives all."}
              edited: {type: boolean}
              recalled: {type: boolean}
              hidden: {type: boolean, description: Deleted for everyone}
              expired: {type: boolean}
              filtered: {type: boolean, description: "The word filter caught it. If its own version is beforeFilter, no delivered content is known."}
              hiddenFor: {type: array, items: {type: string}, description: Who deleted their own copy}
              context: {type: boolean, description: "In an export: it is there only for being near a hit"}
              review: {type: object, required: [by, at], properties: {by: {type: string}, at: {type: string, format: date-time}}, description: "If flagged was asked for, and it is reviewed"}
              flags: {type: array, items: {type: string}, description: "Its watch words, if flagged was asked for"}
    Version:
      type: object
      required: [kind, text, contentType, searchableKey, payload]
      properties:
        kind: {$ref: "#/components/schemas/Kind"}
        text: {type: string, description: "What a person would read. Any kind but text opens with a label in brackets, and messages inside it follow after '> '."}
        parts: {$ref: "#/components/schemas/Parts"}
        editedAt: {type: string, format: date-time, description: "When an edit or a recall wrote it, if that was while the source's log was read"}
        beforeFilter: {type: boolean, description: The content as Wildfire's word filter caught it}
        files: {type: array, items: {$ref: "#/components/schemas/File"}}
        contentType: {type: integer}
        searchableKey: {type: string}
        payload: {type: object, description: "As in the apps' API, but whole in a placeholder too, and with call PINs and meeting passwords made empty"}
        matches: {$ref: "#/components/schemas/Spans"}
        textMatches: {$ref: "#/components/schemas/Spans"}
    Spans:
      type: array
      description: >
        The first 100 places of the words that were asked for, in UTF-16 code units:
        matches in searchableKey, and textMatches in text. Those also locate the message's flags.
      items:
        type: object
        required: [start, end]
        properties:
          start: {type: integer}
          end: {type: integer}
    File:
      type: object
      additionalProperties: false
      required: [url, name, state]
      properties:
        path: {type: string, example: items/2/content/url, description: "Where its URL is in parts. Left out if only a large forward's list names it."}
        url: {type: string, description: The sender's text}
        name: {type: string, description: The sender's text}
        state: {type: string, enum: [kept, waiting, gone, refused, outside, not_copied], description: not_copied is a file that the sink has not met}
        reason: {type: string}
        sha256: {type: string}
        bytes: {type: integer}
        type: {type: string, description: The media type that its bytes show}
        link: {type: string, description: A path on this server that serves a kept file}
    Kind:
      type: string
      enum: [articles, call, card, deletion, file, forward, image, link, location, meeting, minutes, notice, notification,
        poll, poll_result, recall, signal, signup, sticker, text, tip, unknown, video, voice]
    Parts:
      type: object
      description: What text is made of, with no wording of ours. Plain text has none. Times are Unix milliseconds.
      additionalProperties: false
      required: [kind]
      properties:
        kind: {$ref: "#/components/schemas/Kind"}
        event: {type: string, example: members_added, description: What a notice or a signal reports}
        type: {type: integer, description: Wildfire's content type}
        damaged: {type: boolean, description: "Some of it could not be read, and fields has the text of that part"}
        title: {type: string}
        text: {type: string}
        address: {type: string, description: Where a link leads}
        fields:
          type: array
          items: {type: object, required: [value], properties: {name: {type: string}, value: {type: string}}}
        url: {type: string, description: "The attached file, or a large forward's whole list"}
        picture: {type: string, description: The address of a cover or a portrait}
        thumbnail: {type: string, format: byte, description: Only inside another message}
        size: {type: integer, description: In bytes}
        width: {type: integer}
        height: {type: integer}
        duration: {type: integer, description: In milliseconds}
        place: {type: object, properties: {latitude: {type: number}, longitude: {type: number}}}
        card: {type: object, properties: {of: {type: string, enum: [user, group, chatroom, channel, ""]}, id: {type: string}}}
        actor: {type: string, description: "Who recalled, deleted, changed the group or hosts the meeting"}
        users: {type: array, items: {type: string}, description: "Whom it mentions, calls or acts on"}
        mentionsAll: {type: boolean}
        target: {type: string, description: "The mid of another message that it recalls, deletes or marks"}
        start: {type: integer}
        audioOnly: {type: boolean}
        quote: {$ref: "#/components/schemas/Item"}
        original: {$ref: "#/components/schemas/Item"}
        items: {type: array, items: {$ref: "#/components/schemas/Item"}, description: "Forwarded messages, a sign-up list's entries, or articles"}
    Item:
      type: object
      description: Content inside another's. Its sender and time are the outer sender's claim.
      additionalProperties: false
      required: [content]
      properties:
        mid: {type: string}
        sender: {type: string}
        senderName: {type: string, description: The name that a quote was written with}
        sentAt: {type: integer}
        content: {$ref: "#/components/schemas/Parts"}
