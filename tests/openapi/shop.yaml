openapi: 3.0.3
info: {title: Shop, version: "1"}
servers:
  - url: https://{region}.shop.example/v1
    variables: {region: {default: eu}}
security: [{basic: []}, {key: []}]
paths:
  /items/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    get:
      operationId: getItem
      tags: [items]
      summary: Get an item
      parameters:
        - {name: id, in: query, schema: {type: integer}}
        - {name: X-Key, in: header, required: true, schema: {type: string}}
      responses: {200: {description: Found}}
    put:
      operationId: putItem
      tags: [items]
      requestBody:
        required: true
        content:
          application/xml: {}
          application/json: {schema: {$ref: "#/components/schemas/Item"}}
  /items/{id}/secrets:
    get: {}
  /items/all:
    get: {}
    post:
      requestBody:
        content: {application/json: {schema: {allOf: [{$ref: "#/components/schemas/Item"}, {required: [id]}]}}}
  /search:
    get:
      operationId: search
      security: []
      parameters:
        - {name: tag, in: query, schema: {type: array, items: {type: string}}}
        - {name: ids, in: query, explode: false, schema: {type: array}}
        - {name: pipes, in: query, style: pipeDelimited, explode: false, schema: {type: array}}
        - {name: filter, in: query, style: deepObject, schema: {type: object}}
        - {name: where, in: query, content: {application/json: {schema: {type: object}}}}
        - {name: sale, in: query, schema: {type: string, enum: [on, no]}}
        - {name: X-Trace, in: header, schema: {type: array}}
        - {name: session, in: cookie, schema: {type: string, pattern: "^(?!x)"}}
  /reports/{years}/{number}.{format}/{view}/:
    get:
      operationId: report
      parameters:
        - {name: years, in: path, schema: {type: array, items: {type: integer}}}
        - {name: view, in: path, style: matrix, schema: {type: string}}
  /branches/{branch}/files/{rest}:
    get:
      operationId: file
      parameters: [{name: rest, in: path, x-multi-segment: true, schema: {type: string}}]
  /charges:
    post:
      operationId: charge
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema: {type: object}
            encoding: {items: {style: deepObject}}
    put:
      operationId: comment
      requestBody:
        content:
          multipart/form-data:
            schema: {properties: {text: {type: string}, picture: {type: string, format: binary}}}
    patch:
      operationId: upload
      requestBody: {content: {application/octet-stream: {}}}
    delete:
      operationId: elsewhere
      parameters: [{$ref: "SERVER/shared.yaml#/id"}]
  /bin:
    delete:
      operationId: emptyBin
components:
  securitySchemes:
    basic: {type: http, scheme: basic}
    key: {type: apiKey, in: header, name: X-Key}
  schemas:
    Item:
      type: object
      required: [id, name]
      properties:
        id: {type: integer, readOnly: true}
        name: {type: string, nullable: true}
        price: {type: number, minimum: 0, exclusiveMinimum: true}
        parts: {type: array, items: {$ref: "#/components/schemas/Item"}}
