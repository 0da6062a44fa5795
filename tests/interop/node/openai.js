import OpenAI from "openai";

// The SDK's own retries would hide a failure of ours.
const connect = ({ url }) => new OpenAI({ baseURL: `${url}/v1`, apiKey: "-", maxRetries: 0, timeout: 60_000 });

async function create(resource, request, onEvent) {
  const { data, response } = await resource.create(request).withResponse();
  const replica = response.headers.get("x-warmroute-replica");
  if (!request.stream) return { replica, body: data };
  for await (const event of data) onEvent(event);
  return { replica };
}

export const chat = (client, request, onEvent) => create(connect(client).chat.completions, request, onEvent);
export const responses = (client, request, onEvent) => create(connect(client).responses, request, onEvent);

// Puts a stream's chunks together. Its twin for Responses needs `output_index`, which llama.cpp does not send.
export async function assembledChat(client, request, onEvent) {
  return { body: await connect(client).chat.completions.stream(request).on("chunk", onEvent).finalChatCompletion() };
}

export const describe = ({ status, code, type, requestID }) => ({ status, code, type, requestID });
