import {
  InvokeEndpointCommand,
  InvokeEndpointWithResponseStreamCommand,
  SageMakerRuntimeClient,
} from "@aws-sdk/client-sagemaker-runtime";

async function using({ url, ...options }, work) {
  const client = new SageMakerRuntimeClient({ endpoint: url, region: "eu-west-1", maxAttempts: 1, ...options });
  try {
    return await work(client);
  } finally {
    client.destroy();
  }
}

// The SDK hides the fields that its API does not name.
async function send(client, command) {
  let replica;
  const noteReplica = (next) => async (args) => {
    const result = await next(args);
    replica = result.response.headers["x-warmroute-replica"];
    return result;
  };
  command.middlewareStack.add(noteReplica, { step: "build" });
  const { Body, $metadata, ...fields } = await client.send(command);
  return [Body, { ...fields, replica, requestId: $metadata.requestId }];
}

export const invoke = (options, request) =>
  using(options, async (client) => {
    const [body, fields] = await send(client, new InvokeEndpointCommand(request));
    return { ...fields, body: JSON.parse(body.transformToString()) };
  });

export const invokeStream = (options, request, onEvent) =>
  using(options, async (client) => {
    const [parts, fields] = await send(client, new InvokeEndpointWithResponseStreamCommand(request));
    const decoder = new TextDecoder();
    for await (const { PayloadPart } of parts) onEvent(decoder.decode(PayloadPart.Bytes, { stream: true }));
    return fields;
  });

export const describe = ({ name, $metadata, ErrorCode, OriginalStatusCode, OriginalMessage }) => ({
  name,
  status: $metadata?.httpStatusCode,
  attempts: $metadata?.attempts,
  ErrorCode,
  OriginalStatusCode,
  OriginalMessage,
});
