// Reads {secret, body, headers} objects as a JSON array, and prints the reference library's verdict
// on each: "valid", or why not.
import { readFileSync } from 'node:fs';
import { Webhook } from 'standardwebhooks';

for (const { secret, body, headers } of JSON.parse(readFileSync(0, 'utf8'))) {
  try {
    new Webhook(secret).verify(Buffer.from(body, 'latin1'), headers);
    console.log('valid');
  } catch (error) {
    console.log(error.message);
  }
}
